// The listed graph as nodes and edges, laid out anew for the width of the screen.

function drawDiagram({ entities, relations }) {
  const diagram = byId("diagram");
  const { width } = diagram.getBoundingClientRect();
  const related = endsOf(relations);
  const alone = entities.filter((entity) => !related.includes(entity));
  const [margin, inRow] = [{ x: 55, y: 35 }, Math.max(1, Math.floor(width / 120))];

  const points = spreadOut(related, relations);
  const [across, down] = [0, 1].map((axis) => Math.max(0, ...points.map((point) => point[axis])));
  const stretch = Math.min(210, (width - 2 * margin.x) / (across || 1));
  const squeeze = Math.min(170, (95 * 210) / stretch);  // a narrow screen gets a taller diagram
  const top = related.length ? down * squeeze + 2 * margin.y : 0;
  const anchors = [
    ...related.map((entity, at) => [entity, {
      x: (width - across * stretch) / 2 + points[at][0] * stretch, y: margin.y + points[at][1] * squeeze }]),
    ...alone.map((entity, at) => [entity, {
      x: (((at % inRow) + 0.5) * width) / inRow, y: top + 22 + 44 * Math.floor(at / inRow) }]),
  ];
  const height = top + 44 * Math.ceil(alone.length / inRow);
  diagram.replaceChildren();
  diagram.style = `height: ${height}px; background: var(--soft)`;
  new Sheet(diagram, { width, height }).graph(anchors, relations, () => "currentColor");
}

// Stress majorisation: distances approach the number of edges between entities.
function spreadOut(entities, relations) {
  const hops = entities.map((a) => entities.map((b) => (a === b ? 0 : Infinity)));
  for (const { subject, object } of relations) {
    const [a, b] = [entities.indexOf(subject), entities.indexOf(object)];
    if (a !== b) hops[a][b] = hops[b][a] = 1;
  }
  for (const via of hops.keys()) {
    for (const row of hops) for (const to of row.keys()) row[to] = Math.min(row[to], row[via] + hops[via][to]);
  }
  const apart = 0.6 * Math.max(0, ...hops.flat().filter(Number.isFinite)) + 0.6;  // for separate parts
  const points = entities.map((_, at) => {
    const turn = (2 * Math.PI * at) / entities.length;
    return [2 * Math.cos(turn), Math.sin(turn)];
  });
  for (let round = 0; round < 80 && points.length > 1; round++) {
    for (const [at, point] of points.entries()) {
      let [x, y, total] = [0, 0, 0];
      for (const [to, other] of points.entries()) {
        if (to === at) continue;
        const wanted = Number.isFinite(hops[at][to]) ? hops[at][to] : apart;
        const pull = wanted / (Math.hypot(point[0] - other[0], point[1] - other[1]) || 1);
        x += (other[0] + pull * (point[0] - other[0])) / wanted ** 2;
        y += (other[1] + pull * (point[1] - other[1])) / wanted ** 2;
        total += 1 / wanted ** 2;
      }
      points[at] = [x / total, y / total];
    }
  }
  const corner = [0, 1].map((axis) => Math.min(...points.map((point) => point[axis])));
  return points.map((point) => point.map((value, axis) => value - corner[axis]));
}
