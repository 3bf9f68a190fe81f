// A video's alerts and relations along its time.

const TIMELINE_ROWS = 60;
const player = () => byId("media").querySelector("video");

// When the frame at this position gives way to the next.
function endOf(at) {
  const [before, frame, next] = [at - 1, at, at + 1].map((place) => view.frames[place]);
  return next?.at ?? frame.at + (before ? frame.at - before.at : 1);
}
const videoLength = () => endOf(view.frames.length - 1);

// The stretches of an interval, where `kindAt` says what a frame is: "bar", "bar gap" or nothing.
function stretchesOf(interval, kindAt) {
  const stretches = [];
  let kind = null;
  for (let at = view.places.get(interval.first_frame); at <= view.places.get(interval.last_frame); at++) {
    const before = kind;
    kind = kindAt(view.frames[at], before);
    if (kind && kind !== before) stretches.push({ kind, start: view.frames[at].at });
    if (kind) stretches.at(-1).end = endOf(at);
  }
  return stretches;
}

function seenIn(frame, { subject, predicate, object }) {
  return frame.relations.find((each) =>
    each.subject === subject.id && each.object === object.id && each.predicate === predicate && !each.bridged);
}

function relationStretches(interval) {
  return stretchesOf(interval, (frame, before) => {
    const seen = seenIn(frame, interval);
    return seen ? levelOf(seen) >= view.least && "bar" : before && "bar gap";
  });
}

function alertStretches(alert) {
  const isLacking = (frame) => {
    const named = (id) => frame.entities.find((each) => each.id === id);
    return named(alert.subject.id) && !named(alert.subject.id).bridged && !frame.relations.some((each) =>
      each.subject === alert.subject.id && `not ${each.predicate}` === alert.predicate && named(each.object).name === alert.object.name);
  };
  const holds = (frame) => (alert.object.id === null ? isLacking(frame) : seenIn(frame, alert));
  return stretchesOf(alert, (frame) => (holds(frame) ? "bar alert" : "bar alert gap"));
}

function tracksOf(intervals, stretchesIn) {
  return [...Map.groupBy(intervals, (each) => keyOf(each) + each.object.name).values()]
    .map((group) => ({ relation: group[0], stretches: group.flatMap(stretchesIn) }))
    .filter((track) => track.stretches.length);
}

function drawTimeline() {
  if (!view.entry.is_video) return;
  const lasting = (track) => track.stretches.reduce((sum, each) => sum + each.end - each.start, 0);
  const byStart = (a, b) => a.stretches[0].start - b.stretches[0].start || b.relation.score - a.relation.score;
  const kinds = [
    tracksOf(view.alerts, alertStretches),
    tracksOf(view.intervals.filter((each) => isSought(namesOf(each))), relationStretches),
  ];
  const longest = kinds.flatMap((tracks) =>
    tracks.sort((a, b) => lasting(b) - lasting(a)).slice(0, TIMELINE_ROWS).sort(byStart));
  byId("timeline").replaceChildren(timeAxis(), ...longest.map(trackRow));
  if (kinds.flat().length > longest.length) {
    const hint = `The ${longest.length} longest of ${kinds.flat().length}. Search to see other relations.`;
    byId("timeline").append(html("p", { className: "hint" }, hint));
  }
}

function timeAxis() {
  const length = videoLength();
  const most = innerWidth < 900 ? 4 : 8;
  const step = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800].find((each) => length / each <= most) ??
    3600 * Math.ceil(length / 3600 / most);
  const ticks = Array.from({ length: Math.ceil((0.93 * length) / step) }, (_, at) => {
    const seconds = Number((at * step).toFixed(1));
    const text = step < 60 ? `${seconds} s` : `${seconds / 60} min`;
    return html("span", { style: `left: ${(100 * seconds) / length}%` }, text);
  });
  return html("div", { className: "axis hint" }, html("div", { className: "ticks" }, ...ticks));
}

// A click on the track seeks to that time; the name, or Enter, to the next stretch.
function trackRow({ relation, stretches }) {
  const length = videoLength();
  const track = html("span", { className: "track" }, ...stretches.map(({ kind, start, end }) => html("span", {
    className: kind,
    title: `${kind.endsWith("gap") ? "bridged: " : ""}${start.toFixed(1)} s to ${end.toFixed(1)} s`,
    style: `left: ${(100 * start) / length}%; width: ${(100 * (end - start)) / length}%`,
  })));
  const onclick = ({ target, clientX }) => {
    const { left, width } = track.getBoundingClientRect();
    const next = stretches.find((each) => each.start > player().currentTime) ?? stretches[0];
    player().currentTime = (track.contains(target) ? ((clientX - left) / width) * length : next.start) + 0.001;
  };
  const name = chips(relation);
  if (relation.rule) name.prepend(html("span", { className: "missed" }, "alert "));
  return html("button", { className: "row interval", onclick }, name, track);
}

function followVideo() {
  if (!view.frame || !player()) return;
  const now = player().currentTime;
  byId("timeline").style.setProperty("--now", `${Math.min(100, (100 * now) / videoLength())}%`);
  const frame = view.frames.findLast((each) => each.at <= now + 0.0006) ?? view.frames[0];
  if (frame === view.frame) return;
  view.frame = frame;
  showFrame();
}

// `timeupdate` alone comes only a few times a second.
function playAlong(video) {
  video.requestVideoFrameCallback?.(() => {
    followVideo();
    playAlong(video);
  });
}
