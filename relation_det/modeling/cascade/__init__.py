"""A detector on a frozen backbone that learns from few photos: proposals, refined in stages."""
