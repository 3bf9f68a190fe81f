// Labels and arrows in SVG. Users' text only ever goes in as text nodes.

const DARK = "#14161c";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
// A labelled entity that no prediction fits has letters for an id.
const isOnlyTrue = (entity) => typeof entity.id === "string";
const colourOf = (entity) =>
  (isOnlyTrue(entity) ? "#fff" : data.palette.at((entity.id - 1) % data.palette.length));
const nameOf = (entity) => `${entity.name} ${entity.id}`;
const endsOf = (relations) => [...new Set(relations.flatMap((each) => [each.subject, each.object]))];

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

function sharedArea(a, b, margin = 0) {
  const across = Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x) + margin;
  const down = Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y) + margin;
  return Math.max(0, across) * Math.max(0, down);
}

const centreOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });

// One drawing. Its labels keep off each other, and off the rectangles in `keepClear`.
class Sheet {
  constructor(root, size, keepClear = []) {
    const isNarrow = innerWidth < 600;
    Object.assign(this, { root, size, taken: [...keepClear], isNarrow, textSize: isNarrow ? 11 : 13 });
    this.lines = svg(root, "g", {});
    this.ruler = Object.assign(html("canvas").getContext("2d"), { font: `600 ${this.textSize}px system-ui` });
  }

  // `anchors` maps each entity to the point that its name belongs at.
  graph(anchors, relations, arrowColour = colourOf) {
    const names = new Map([...anchors].map(([entity, anchor]) =>
      [entity, this.label(nameOf(entity), anchor, "name", DARK, colourOf(entity))]));
    for (const group of Map.groupBy(relations, (each) => `${each.subject.id} ${each.object.id}`).values()) {
      const { subject, object } = group[0];
      const isBridged = group.every((each) => each.bridged);
      const middle = this.arrow(names.get(subject), names.get(object), arrowColour(subject), isBridged);
      this.label(group.map((each) => each.predicate).join(", "), middle, "predicate", colourOf(subject), DARK);
    }
  }

  label(text, anchor, kind, ink, paper) {
    const [width, height] = [this.ruler.measureText(text).width + 10, this.textSize + 6];
    const place = this.freePlace(anchor, width, height, kind === "name" ? 1.6 * this.textSize : 2);
    const centre = centreOf(place);
    if (!sharedArea(place, { ...anchor, width: 0, height: 0 }, 4)) {
      const stroke = kind === "name" ? paper : ink;
      svg(this.lines, "line", { x1: centre.x, y1: centre.y, x2: anchor.x, y2: anchor.y, stroke });
    }
    svg(this.root, "rect", { ...place, class: "plate", fill: paper, rx: 3 });
    svg(this.root, "text", { ...centre, class: kind, fill: ink, "font-size": this.textSize }, text);
    this.taken.push(place);
    return place;
  }

  // Near `anchor`, and if it can be, with `room` around it for arrows.
  freePlace(anchor, width, height, room) {
    const within = (value, most) => Math.max(0, Math.min(value, most));
    const reach = { x: anchor.x - width / 2 - 90, y: anchor.y - 100, width: width + 180, height: 200 };
    const near = this.taken.filter((other) => sharedArea(reach, other, room + width / 2));
    let best = { cost: Infinity };
    for (let dx = -90; dx <= 90; dx += 15) {
      for (let dy = -90; dy <= 90; dy += 5) {
        let cost = Math.hypot(dx, dy);
        if (cost >= best.cost) continue;
        const x = within(anchor.x + dx - width / 2, this.size.width - width);
        const place = { x, y: within(anchor.y + dy - height / 2, this.size.height - height), width, height };
        for (const other of near) cost += 5 * sharedArea(place, other) + sharedArea(place, other, room) / 30;
        if (cost < best.cost) best = { cost, place };
      }
    }
    return best.place;
  }

  // An arc from one label to the edge of another; gives its middle.
  arrow(start, end, colour, isBridged) {
    const [from, to] = [centreOf(start), centreOf(end)];
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const lean = Math.max(0.2, 50 / (Math.hypot(dx, dy) || 1));
    const bend = { x: from.x + dx / 2 - dy * lean, y: from.y + dy / 2 + dx * lean };
    const [backX, backY] = [bend.x - to.x, bend.y - to.y];
    const edge = Math.min(1, (end.width / 2 + 2) / Math.abs(backX), (end.height / 2 + 2) / Math.abs(backY));
    const tip = { x: to.x + backX * edge, y: to.y + backY * edge };
    const d = `M ${from.x} ${from.y} Q ${bend.x} ${bend.y} ${tip.x} ${tip.y}`;
    svg(this.lines, "path", { class: isBridged ? "arrow bridged" : "arrow", stroke: colour, d });
    const transform = `translate(${tip.x} ${tip.y}) rotate(${(Math.atan2(backY, backX) * 180) / Math.PI})`;
    svg(this.lines, "path", { d: "M -2 0 L 11 5 L 11 -5 Z", fill: colour, transform });
    return { x: (from.x + 2 * bend.x + tip.x) / 4, y: (from.y + 2 * bend.y + tip.y) / 4 };
  }
}
