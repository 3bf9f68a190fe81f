"""VRD's classes (Lu et al., 2016) in their official order. UnRel is labelled with them too."""

_THINGS = """
    person sky building truck bus table shirt chair car train glasses tree boat hat trees grass
    pants road motorcycle jacket monitor wheel umbrella plate bike clock bag shoe laptop desk
    cabinet counter bench shoes tower bottle helmet stove lamp coat bed dog mountain horse plane
    roof skateboard traffic_light bush phone airplane sofa cup sink shelf box van hand shorts
    post jeans cat sunglasses bowl computer pillow pizza basket elephant kite sand keyboard
    plant can vase refrigerator cart skis pot surfboard paper mouse trash_can cone camera ball
    bear giraffe tie luggage faucet hydrant snowboard oven engine watch face street ramp
    suitcase
"""
_PREDICATES = """
    on wear has next_to sleep_next_to sit_next_to stand_next_to park_next walk_next_to above
    behind stand_behind sit_behind park_behind in_the_front_of under stand_under sit_under near
    walk_to walk walk_past in below beside walk_beside over hold by beneath with on_the_top_of
    on_the_left_of on_the_right_of sit_on ride carry look stand_on use at attach_to cover touch
    watch against inside adjacent_to across contain drive drive_on taller_than eat park_on
    lying_on pull talk lean_on fly face play_with sleep_on outside_of rest_on follow hit feed
    kick skate_on
"""

THING_CLASSES = [name.replace("_", " ") for name in _THINGS.split()]
PREDICATE_CLASSES = [name.replace("_", " ") for name in _PREDICATES.split()]
