// The controls and the list of photos and videos. The address holds what was chosen, so that
// going back, reloading and bookmarks restore all of it together.

const ENTRIES_AT_ONCE = 50;
const view = { rows: new Map(), alerts: [] };
// Squared for scores, so that the low ones of models for real photos get room on the slider.
const POWER = data.measure === "score" ? 2 : 1;

function addressOf(entry) {
  const settings = new URLSearchParams();
  if (view.text) settings.set("search", view.text);
  if (!view.isAutomatic) settings.set("least", view.least);
  return `#${entry.number}${settings.size ? "?" : ""}${settings}`;
}

function readAddress() {
  const [number, query] = location.hash.slice(1).split("?");
  const settings = new URLSearchParams(query);
  const least = Number.parseFloat(settings.get("least"));
  const isAutomatic = Number.isNaN(least);
  const chosen = { text: settings.get("search") ?? "", isAutomatic, least: isAutomatic ? data.least : least };
  if (Object.entries(chosen).some(([name, value]) => view[name] !== value)) filter(chosen);
  show(data.entries.find((each) => `${each.number}` === number) ?? view.matches[0] ?? data.entries[0]);
}

// A step back undoes a whole search or a whole drag, not each letter or notch of it.
function change(chosen) {
  const control = Object.keys(chosen).join();
  filter(chosen);
  show(view.matches.includes(view.entry) ? view.entry : view.matches[0] ?? view.entry);
  history[history.state === control ? "replaceState" : "pushState"](control, "", addressOf(view.entry));
}

function filter(chosen) {
  Object.assign(view, chosen);
  view.search = new Search(view.text);
  showControls();
  const found = Map.groupBy(data.entries, (entry) => {
    if (!view.search.words.length || view.search.names(entry)) return "shown";
    const level = view.search.levelIn(entry);
    return level >= view.least ? "shown" : level >= 0 && "below";
  });
  const [shown, below] = ["shown", "below"].map((kind) => found.get(kind) ?? []);
  Object.assign(view, { matches: [...shown, ...below], below: new Set(below) });
  byId("count").textContent = `${shown.length} of ${data.entries.length} shown` +
    (below.length ? `, then ${below.length} that match below the slider` : "");
  byId("entries").replaceChildren();
  listMore();
}

function showControls() {
  if (byId("search").value !== view.text) byId("search").value = view.text;
  byId("automatic").checked = view.isAutomatic;
  byId("score").value = view.least ** (1 / POWER);
  byId("score").ariaValueText = byId("score-value").value = view.least.toFixed(1 + POWER);
  const recall = data.recalls[Math.ceil(100 * view.least - 1e-6)];
  byId("cost").textContent = recall === undefined ? "" : `expected recall ${Math.round(100 * recall)}%`;
}

function summaryOf(entry) {
  if (view.below.has(entry)) return "below the slider";
  const [labels, alerts] = [entry.outcomes, entry.alerts].map((counts) => Object.values(counts).reduce((a, b) => a + b, 0));
  const fitting = entry.levels.filter(([type, level]) => level >= view.least && view.search.fitsType[type]);
  const [best] = fitting.find(([type]) => data.types[type].length === 3) ?? fitting[0] ?? [];
  const text = labels ? `${entry.outcomes.found ?? 0} of ${labels} found` : data.types[best]?.join(" ") ?? "";
  return alerts ? `${counted(alerts, "alert")} \u00b7 ${text}` : text;
}

function listMore() {
  const listed = byId("entries").children.length;
  for (const entry of view.matches.slice(listed, listed + ENTRIES_AT_ONCE)) {
    byId("entries").append(html("a", { className: "entry", href: addressOf(entry), entry },
      html("img", { loading: "lazy", alt: "", src: `page/${entry.number}.jpg` }),
      html("span", {}, (entry.is_video ? "\u25b6 " : "") + entry.name, html("small", {}, summaryOf(entry)))));
  }
  byId("more").hidden = listed + ENTRIES_AT_ONCE >= view.matches.length;
}

function show(entry) {
  if (!entry) return;
  const isNew = entry !== view.entry;
  if (isNew) load(entry);
  view.showsAll = view.search.names(entry) && view.search.levelIn(entry) < 0;
  while (byId("entries").children.length <= view.matches.indexOf(entry)) listMore();
  for (const link of byId("entries").children) {
    link.ariaCurrent = link.entry === entry;
    if (isNew && link.entry === entry) link.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  redraw();
}

function redraw() {
  if (!view.frame) return;
  drawTimeline();
  showFrame();
}

function load(entry) {
  Object.assign(view, { entry, frame: null, pinned: null, pointed: null, rows: new Map() });
  for (const id of ["overlay", "diagram", "alerts", "triplets", "remark", "entities", "truth", "timeline"]) {
    byId(id).replaceChildren();
  }
  const url = (path) => path.split("/").map(encodeURIComponent).join("/");
  const preview = `page/${entry.number}`;
  byId("name").textContent = entry.name;
  byId("media").replaceChildren(entry.is_video
    ? html("video", { src: `${preview}.mp4`, controls: true, muted: true, playsInline: true, ontimeupdate: followVideo })
    : html("img", { src: `${preview}.jpg`, alt: entry.name }));
  byId("links").replaceChildren(
    ...Object.entries(entry.links).map(([text, path]) => html("a", { href: url(path) }, text)));
  const script = html("script", { src: `${preview}.js`, charset: "utf-8" });
  script.onload = () => script.remove();
  script.onerror = () => byId("remark").append("Keep this page beside its folder page/.");
  document.body.append(script);
  if (entry.is_video) playAlong(player());
}

// Called by page/<number>.js.
function receive(number, frames, intervals, alerts) {
  if (number !== view.entry.number || !frames.length) return;
  Object.assign(view, { frames, frame: frames[0], intervals: intervals.map(asRelation), alerts: alerts.map(asRelation) });
  view.places = new Map(frames.map((frame, at) => [frame.frame_id, at]));
  redraw();
}

function showTotals() {
  const totals = new Map();
  for (const [outcome, count] of data.entries.flatMap((entry) => Object.entries(entry.outcomes))) {
    totals.set(outcome, (totals.get(outcome) ?? 0) + count);
  }
  byId("totals").textContent = [...totals].sort((a, b) => b[1] - a[1])
    .map(([outcome, count]) => `${count} ${outcomeText(outcome)}`).join(" \u00b7 ");
}

byId("search").oninput = ({ target }) => change({ text: target.value });
byId("score").oninput = ({ target }) => change({ least: Number((target.value ** POWER).toFixed(4)), isAutomatic: false });
byId("automatic").onchange = ({ target }) => change({ isAutomatic: target.checked, least: data.least });
byId("skip").onclick = () => document.querySelector("aside").focus();
byId("more").onclick = () => {
  const last = byId("entries").lastChild;
  listMore();
  last.nextSibling.focus();
};
window.onpopstate = readAddress;
window.onresize = redraw;
window.onkeydown = (event) => {
  const { key, target } = event;
  if (key === "Escape") pin(null);
  if (target.matches("input:not([type=checkbox]), video") || event.altKey || event.ctrlKey || event.metaKey) return;
  const next = view.matches[view.matches.indexOf(view.entry) + { ArrowLeft: -1, ArrowRight: 1 }[key]];
  if (next) location.hash = addressOf(next);
  if (key === "/") byId("search").focus();
  if (next || key === "/") event.preventDefault();
};
showTotals();
readAddress();
