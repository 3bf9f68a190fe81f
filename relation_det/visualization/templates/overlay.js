// Boxes, names and arrows over the picture. Users' text only ever goes in as text nodes.

const DARK = "#14161c";
const ROOM_FOR_ARROWS = 24;
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colourOf = (entity) => data.palette[(entity.id - 1) % data.palette.length];
const nameOf = (entity) => `${entity.name} ${entity.id}`;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(parent, tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return parent.appendChild(element);
}

// With `lit`, everything outside the relations' boxes is shaded.
function drawOverlay(frame, relations, lit) {
  const overlay = byId("overlay");
  const { width, height } = overlay.getBoundingClientRect();
  overlay.replaceChildren();
  const boxes = new Map();
  for (const entity of relations.flatMap((relation) => [relation.subject, relation.object])) {
    const [x1, y1, x2, y2] = entity.box.map((side, at) =>
      at % 2 ? (side * height) / frame.height : (side * width) / frame.width);
    boxes.set(entity, { x: x1, y: y1, width: x2 - x1, height: y2 - y1 });
  }
  if (lit) shadeOutside(overlay, boxes.values(), { width, height });
  const lines = svg(overlay, "g", { class: lit ? "lit" : "" });
  const placed = [];
  const label = (text, anchor, style) =>
    drawLabel(overlay, text, anchor, style, placed, { width, height });

  const names = new Map();
  for (const [entity, box] of boxes) {
    svg(lines, "rect", { ...box, class: "box", stroke: colourOf(entity) });
    const style = { ink: DARK, paper: colourOf(entity), room: ROOM_FOR_ARROWS };
    names.set(entity, label(nameOf(entity), { x: box.x + box.width / 2, y: box.y }, style));
  }
  for (const group of groupBy(relations, (each) => `${each.subject.id} ${each.object.id}`)) {
    const { subject, object } = group[0];
    const middle = drawArrow(lines, names.get(subject), names.get(object), colourOf(subject));
    const text = group.map((relation) => relation.predicate).join(", ");
    label(text, middle, { ink: colourOf(subject), paper: DARK, room: 0 });
  }
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups.values()];
}

function shadeOutside(overlay, boxes, size) {
  const mask = svg(overlay, "mask", { id: "outside" });
  svg(mask, "rect", { ...size, fill: "white" });
  for (const box of boxes) svg(mask, "rect", { ...box, fill: "black" });
  svg(overlay, "rect", { ...size, class: "shade", mask: "url(#outside)" });
}

// Draws at the nearest free place above or below `anchor`, and gives that place.
function drawLabel(overlay, text, anchor, { ink, paper, room }, placed, size) {
  const plate = svg(overlay, "rect", { class: "plate", fill: paper, rx: 3 });
  const words = svg(overlay, "text", { fill: ink, "text-anchor": "middle" }, text);
  const width = words.getComputedTextLength() + 10;
  const height = 19;
  const x = Math.max(width / 2, Math.min(anchor.x, size.width - width / 2));
  const wanted = Math.max(height / 2, Math.min(anchor.y, size.height - height / 2));
  const isFree = (y) => y >= height / 2 && y <= size.height - height / 2 && placed.every((other) =>
    Math.abs(other.x - x) >= (other.width + width) / 2 + room || Math.abs(other.y - y) > height + room);
  const steps = Array.from({ length: 120 }, (_, step) => wanted + (step % 2 ? -2 : 2) * step);
  const y = steps.find(isFree) ?? wanted;
  const rectangle = { x: x - width / 2, y: y - height / 2, width, height };
  for (const [name, value] of Object.entries(rectangle)) plate.setAttribute(name, value);
  words.setAttribute("x", x);
  words.setAttribute("y", y + 4.5);
  placed.push({ x, y, width, height });
  return placed.at(-1);
}

// An arc from one label to the edge of another; gives its middle.
function drawArrow(lines, from, to, colour) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const lean = Math.max(0.2, 70 / (Math.hypot(dx, dy) || 1));
  const bend = { x: from.x + dx / 2 - dy * lean, y: from.y + dy / 2 + dx * lean };
  const [backX, backY] = [bend.x - to.x, bend.y - to.y];
  const edge = Math.min(1, (to.width / 2 + 2) / Math.abs(backX), (to.height / 2 + 2) / Math.abs(backY));
  const tip = `${to.x + backX * edge} ${to.y + backY * edge}`;
  const d = `M ${from.x} ${from.y} Q ${bend.x} ${bend.y} ${tip}`;
  const path = svg(lines, "path", { class: "arrow", stroke: colour, d });
  const transform = `translate(${tip}) rotate(${(Math.atan2(backY, backX) * 180) / Math.PI})`;
  svg(lines, "path", { d: "M -2 0 L 13 6 L 13 -6 Z", fill: colour, transform });
  return path.getPointAtLength(path.getTotalLength() / 2);
}
