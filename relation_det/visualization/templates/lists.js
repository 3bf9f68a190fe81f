// What is listed of the current frame. The picture and the diagram show the same.

const outcomeText = (outcome) => (outcome === "found" ? outcome : `missed: ${outcome.replaceAll("_", " ")}`);
const namesOf = ({ subject, predicate, object }) => [subject.name, predicate, object.name];
const keyOf = ({ subject, predicate, object }) => JSON.stringify([subject.id, predicate, object.id]);
const levelOf = (relation) => relation[data.measure];
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// A graph's relations, with entities in the place of their ids.
function relationsOf(graph) {
  const entities = new Map(graph.entities.map((entity) => [entity.id, entity]));
  return graph.relations.map((relation) => (
    { ...relation, subject: entities.get(relation.subject), object: entities.get(relation.object) }));
}

// An interval or an alert in the shape of a relation.
const asRelation = (each) => ({
  ...each,
  subject: { name: each.subject, id: each.subject_id },
  object: { name: each.object, id: each.object_id },
});

// A search that found the entry only by its name, alerts or failures leaves all of it in view.
const isSought = (names) => view.search.fits(names) || view.showsAll;

function listedGraph(frame) {
  const all = relationsOf(frame);
  const passing = all.filter((each) => levelOf(each) >= view.least);
  const kept = view.entry.is_video ? passing : passing.slice(0, data.max_relations ?? Infinity);
  const relations = kept.filter((each) => isSought(namesOf(each)));
  const [listed, passed, related] = [relations, kept, all].map((some) => new Set(endsOf(some)));
  const entities = frame.entities.filter((entity) => listed.has(entity) || (isSought([entity.name]) &&
    (entity.score >= data.least_confidence || passed.has(entity) || !related.has(entity))));
  const below = all.filter((each) => levelOf(each) < view.least && isSought(namesOf(each)));
  return { entities, relations, kept, below, alone: entities.filter((entity) => !listed.has(entity)) };
}

function chip(entity) {
  if (entity.id === null) return html("bdi", {}, entity.name);
  const look = isOnlyTrue(entity) ? { className: "chip only-true" } : { style: `background: ${colourOf(entity)}` };
  return html("bdi", { className: "chip", ...look }, nameOf(entity));
}

function chips({ subject, predicate, object }) {
  return html("span", {}, chip(subject), " ", html("bdi", {}, predicate), " ", chip(object));
}

// `part` is the graph that the row lights up. Its `key` is the same in every frame.
function row(key, part, ...children) {
  const point = (at) => () => {
    view.pointed = at;
    light();
  };
  const button = html("button", {
    className: "row", onmouseenter: point(key), onfocus: point(key), onmouseleave: point(null), onblur: point(null),
    onclick: () => pin(view.pinned === key ? null : key),
  }, ...children);
  view.rows.set(key, { button, part });
  return html("li", {}, button);
}

function pin(key) {
  Object.assign(view, { pinned: key, pointed: null });
  light();
}

function light() {
  for (const [key, { button }] of view.rows) button.ariaPressed = key === view.pinned;
  const lit = view.rows.get(view.pointed) ?? view.rows.get(view.pinned);
  if (view.frame) drawOverlay(view.frame, lit?.part ?? view.listed, Boolean(lit));
}

const partOf = (relation) => ({ entities: endsOf([relation]), relations: [relation] });
const scoreText = (each) => (each.bridged ? "bridged" : each.score.toFixed(2));

function predictedRow(relation) {
  const remark = html("span", {}, scoreText(relation));
  if (view.frame.truth) {
    const [className, mark, title] = relation.hit === null
      ? ["missed", "\u2717 ", "not in the labels"] : ["found", "\u2713 ", "in the labels"];
    remark.prepend(html("span", { className, title }, mark));
  }
  return row(`predicted ${keyOf(relation)}`, partOf(relation), chips(relation), remark);
}

function trueRows(truth) {
  const hit = new Set(view.listed.kept.map((each) => each.hit));
  return relationsOf(truth).flatMap((relation, at) => {
    if (!isSought(namesOf(relation))) return [];
    const isFound = relation.outcome === "found";
    const children = [chips(relation), html("span", { className: isFound ? "found" : "missed" }, outcomeText(relation.outcome))];
    if (isFound && !hit.has(at)) children.push(html("small", {}, "Among the ranked pairs, but not in the graph above."));
    if (!isFound && hit.has(at)) {
      children.push(html("small", {}, "The graph above has it. The benchmark scores the model's pairs before they " +
        "are merged or smoothed, counts only so many predicates of each, and has its own cutoff."));
    }
    return [row(`true ${keyOf(relation)} ${at}`, partOf(relation), ...children)];
  });
}

function alertRows(frame) {
  const isOn = (alert) => !view.entry.is_video || (alert.first_frame <= frame.frame_id && frame.frame_id <= alert.last_frame);
  return view.alerts.filter(isOn).map((alert) => {
    const relation = relationsOf(frame).find((each) => keyOf(each) === keyOf(alert));
    const part = relation ? partOf(relation)
      : { entities: frame.entities.filter((each) => each.id === alert.subject.id), relations: [] };
    return row(`alert ${keyOf(alert)}`, part, chips(alert), html("span", { className: "missed" }, "alert"));
  });
}

function remarks() {
  const { relations, below } = view.listed;
  const parts = relations.length ? [] : ["No relations to show. "];
  if (below.length && view.search.words.length) {
    const onclick = () => change({ least: Math.min(...below.map(levelOf)), isAutomatic: false });
    parts.push(html("button", { onclick }, `Show ${below.length} below the slider`), " ");
  }
  if (view.entry.is_video && view.least < data.least) parts.push("A video has nothing below the threshold of its run. ");
  if (view.alerts.length && view.least !== data.least) parts.push("Alerts keep the threshold of the run.");
  return parts;
}

function showFrame() {
  const { frame } = view;
  const focused = [...view.rows].find(([, { button }]) => button === document.activeElement)?.[0];
  view.rows = new Map();
  view.listed = listedGraph(frame);
  byId("stage").style.setProperty("--shape", frame.width / frame.height);
  byId("alerts").replaceChildren(...alertRows(frame));
  byId("triplets").replaceChildren(...view.listed.relations.map(predictedRow));
  byId("remark").replaceChildren(...remarks());
  byId("entities").replaceChildren(...view.listed.alone.map((entity) => row(
    `entity ${entity.id}`, { entities: [entity], relations: [] }, html("span", {}, chip(entity)), html("span", {}, scoreText(entity)))));
  byId("truth").replaceChildren(...(frame.truth ? trueRows(frame.truth) : []));
  view.rows.get(focused)?.button.focus({ preventScroll: true });
  drawDiagram(view.listed);
  light();
}
