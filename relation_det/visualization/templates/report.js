// The list of photos and videos, the chosen one's triplets, and a video's timeline.

const ENTRIES_AT_ONCE = 50;
const TIMELINE_ROWS = 60;
const view = { entry: null, frames: [], intervals: [], frame: null, matches: [], listed: 0 };

const simplify = (text) => text.normalize("NFC").toLowerCase().replaceAll("_", " ");
const searchWords = () => simplify(byId("search").value).split(/\s+/).filter(Boolean);
const hasWords = (text, words) => words.every((word) => simplify(text).includes(word));
const tripletText = (each) => `${each.subject.name} ${each.predicate} ${each.object.name}`;
const outcomeText = (outcome) => (outcome === "found" ? outcome : `missed: ${simplify(outcome)}`);
const player = () => byId("media").querySelector("video");
// Squared, so that the low scores of models for real photos get room on the slider.
const leastScore = () => (byId("automatic").checked ? 0 : byId("score").value ** 2);

// A search that found the entry by its name or its failures leaves all its triplets in view.
function tripletWords() {
  const words = searchWords();
  return isNamedBy(view.entry, words) ? [] : words;
}

function isNamedBy(entry, words) {
  const texts = [entry.name, ...Object.keys(entry.outcomes).map(outcomeText)];
  return texts.some((text) => hasWords(text, words));
}

function listEntries() {
  const [words, least] = [searchWords(), leastScore()];
  view.matches = data.entries.filter((entry) => isNamedBy(entry, words) ||
    Object.entries(entry.triplets).some(([text, score]) => score >= least && hasWords(text, words)));
  view.listed = 0;
  byId("count").textContent = `${view.matches.length} of ${data.entries.length} shown`;
  byId("entries").replaceChildren();
  listMore();
}

function listMore() {
  for (const entry of view.matches.slice(view.listed, (view.listed += ENTRIES_AT_ONCE))) {
    const total = Object.values(entry.outcomes).reduce((sum, count) => sum + count, 0);
    const summary = total ? `${entry.outcomes.found ?? 0} of ${total} found`
      : Object.keys(entry.triplets)[0] ?? "no relations";
    byId("entries").append(html("a", { className: "entry", href: `#${entry.number}` },
      html("img", { loading: "lazy", alt: "", src: `page/${entry.number}.jpg` }),
      html("span", {}, (entry.is_video ? "\u25b6 " : "") + entry.name, html("small", {}, summary))));
  }
  byId("more").hidden = view.listed >= view.matches.length;
  markCurrent();
}

function markCurrent() {
  for (const link of byId("entries").children) {
    link.setAttribute("aria-current", link.hash === `#${view.entry?.number}`);
  }
}

function openEntry() {
  const entry = data.entries.find((each) => location.hash === `#${each.number}`) ?? data.entries[0];
  if (!entry) return;
  Object.assign(view, { entry, frames: [], intervals: [], frame: null });
  for (const id of ["overlay", "triplets", "truth", "timeline"]) byId(id).replaceChildren();
  const url = (path) => path.split("/").map(encodeURIComponent).join("/");
  const preview = `page/${entry.number}`;
  byId("name").textContent = entry.name;
  byId("media").replaceChildren(entry.is_video
    ? html("video", { src: `${preview}.mp4`, controls: true, muted: true, ontimeupdate: followVideo })
    : html("img", { src: `${preview}.jpg`, alt: entry.name }));
  byId("links").replaceChildren(
    ...Object.entries(entry.links).map(([text, path]) => html("a", { href: url(path) }, text)));
  byId("diagram").hidden = !entry.links.Diagram;
  if (entry.links.Diagram) byId("diagram").src = url(entry.links.Diagram);
  const script = html("script", { src: `${preview}.js`, charset: "utf-8" });
  script.onload = () => script.remove();
  script.onerror = () => byId("triplets").append("Keep this page beside its folder page/.");
  document.body.append(script);
  markCurrent();
  if (entry.is_video) playAlong(player());
}

// Called by page/<number>.js.
function receive(number, frames, intervals) {
  if (number !== view.entry.number || !frames.length) return;
  Object.assign(view, { frames, intervals, frame: frames[0] });
  drawTimeline();
  showFrame();
}

// A graph's relations, with entities in the place of their ids.
function relationsOf(graph) {
  const entities = new Map(graph.entities.map((entity) => [entity.id, entity]));
  return graph.relations.map((relation) => (
    { ...relation, subject: entities.get(relation.subject), object: entities.get(relation.object) }));
}

function chips({ subject, predicate, object }) {
  const chip = (entity) =>
    html("bdi", { className: "chip", style: `background: ${colourOf(entity)}` }, nameOf(entity));
  return html("span", {}, chip(subject), " ", html("bdi", {}, predicate), " ", chip(object));
}

function showFrame() {
  const { frame } = view;
  if (!frame) return;
  const shape = frame.width / frame.height;
  byId("stage").style = `aspect-ratio: ${shape}; width: min(100%, ${(view.entry.is_video ? 52 : 70) * shape}vh)`;
  let relations = relationsOf(frame);
  if (byId("automatic").checked) {
    relations = relations.slice(0, frame.shown);
    byId("score").value = Math.sqrt(relations.at(-1)?.score ?? 0);
  }
  byId("score-value").value = (byId("score").value ** 2).toFixed(3);
  const [words, least] = [tripletWords(), leastScore()];
  relations = relations.filter((each) => each.score >= least && hasWords(tripletText(each), words));

  const showAll = () => drawOverlay(frame, relations, false);
  const row = (relation, remark) => {
    const light = () => drawOverlay(frame, [relation], true);
    const events = { onmouseenter: light, onfocus: light, onmouseleave: showAll, onblur: showAll };
    return html("li", { tabIndex: 0, ...events }, chips(relation), remark);
  };
  byId("triplets").replaceChildren(...relations.map((relation) => {
    const remark = html("span", {}, relation.score.toFixed(2));
    if (frame.truth) remark.prepend(relation.correct
      ? html("span", { className: "found", title: "in the ground truth" }, "\u2713 ")
      : html("span", { className: "missed", title: "not in the ground truth" }, "\u2717 "));
    return row(relation, remark);
  }));
  if (!relations.length) byId("triplets").append(html("p", { className: "hint" }, "No relations to show."));
  byId("truth-section").hidden = !frame.truth;
  byId("truth").replaceChildren(...(frame.truth ? relationsOf(frame.truth) : []).map((relation) => {
    const className = relation.outcome === "found" ? "found" : "missed";
    const title = data.failures[relation.outcome] ?? "";
    return row(relation, html("span", { className, title }, outcomeText(relation.outcome)));
  }));
  showAll();
}

function videoLength() {
  const [before, last] = [view.frames.at(-2), view.frames.at(-1)];
  return last.at + (before ? last.at - before.at : 1);
}

function drawTimeline() {
  if (!view.intervals.length) return;
  const [words, least, length] = [tripletWords(), leastScore(), videoLength()];
  const step = length - view.frames.at(-1).at;
  const intervals = view.intervals.map((each) => ({
    ...each,
    subject: { name: each.subject, id: each.subject_id },
    object: { name: each.object, id: each.object_id },
  })).filter((each) => each.score >= least && hasWords(tripletText(each), words));
  const lasting = (group) => group.reduce((sum, each) => sum + each.end - each.start + step, 0);
  const groups = groupBy(intervals, (each) => `${each.subject_id} ${each.object_id} ${each.predicate}`);
  const longest = groups.sort((a, b) => lasting(b) - lasting(a)).slice(0, TIMELINE_ROWS);
  const seek = (seconds) => { player().currentTime = seconds + 0.001; };

  byId("timeline").replaceChildren(...longest.sort((a, b) => a[0].start - b[0].start).map((group) => {
    const track = html("div", { className: "track" }, ...group.map(({ start, end }) => html("div", {
      className: "bar",
      title: `${start.toFixed(1)} s to ${end.toFixed(1)} s`,
      style: `left: ${(100 * start) / length}%; width: ${(100 * (end - start + step)) / length}%`,
    })));
    track.onclick = ({ clientX }) => {
      const { left, width } = track.getBoundingClientRect();
      seek(((clientX - left) / width) * length);
    };
    const name = Object.assign(chips(group[0]), { onclick: () => seek(group[0].start) });
    return html("div", { className: "interval" }, name, track);
  }));
  if (groups.length > longest.length) {
    const hint = `The ${longest.length} longest of ${groups.length} relations. Search to see others.`;
    byId("timeline").append(html("p", { className: "hint" }, hint));
  }
}

function followVideo() {
  if (!view.frames.length || !player()) return;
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

function showTotals() {
  const totals = new Map();
  for (const [outcome, count] of data.entries.flatMap((entry) => Object.entries(entry.outcomes))) {
    totals.set(outcome, (totals.get(outcome) ?? 0) + count);
  }
  byId("totals").textContent = [...totals].sort((a, b) => b[1] - a[1])
    .map(([outcome, count]) => `${count} ${outcomeText(outcome)}`).join(" \u00b7 ");
}

function applyFilters() {
  listEntries();
  if (view.matches.length && !view.matches.includes(view.entry)) location.hash = view.matches[0].number;
  drawTimeline();
  showFrame();
}

byId("search").oninput = byId("automatic").onchange = applyFilters;
byId("score").oninput = () => {
  byId("automatic").checked = false;
  applyFilters();
};
byId("more").onclick = listMore;
window.onhashchange = openEntry;
window.onresize = showFrame;
window.onkeydown = ({ key, target }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = view.matches[view.matches.indexOf(view.entry) + step];
  if (next && !target.matches("input, video")) location.hash = next.number;
};
showTotals();
listEntries();
openEntry();
