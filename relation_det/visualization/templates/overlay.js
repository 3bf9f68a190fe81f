// Boxes, names and arrows over the picture.

// With `isLit`, everything outside the boxes is shaded.
function drawOverlay(frame, { entities, relations }, isLit) {
  const overlay = byId("overlay");
  const { width, height } = overlay.getBoundingClientRect();
  overlay.replaceChildren();
  const boxes = new Map(entities.map((entity) => {
    const [x1, y1, x2, y2] = entity.box.map((side, at) =>
      (at % 2 ? (side * height) / frame.height : (side * width) / frame.width));
    return [entity, { x: x1, y: y1, width: x2 - x1, height: y2 - y1 }];
  }));
  if (isLit) shadeOutside(overlay, boxes.values(), { width, height });
  const small = [...boxes.values()].filter((box) => box.width * box.height < data.small_share * width * height);
  const sheet = new Sheet(overlay, { width, height }, small);
  sheet.lines.classList.toggle("lit", isLit);
  const related = endsOf(relations);
  for (const [entity, box] of boxes) {
    const kinds = ["box", entity.bridged && "bridged", !related.includes(entity) && "alone"];
    svg(sheet.lines, "rect", { ...box, class: kinds.filter(Boolean).join(" "), stroke: colourOf(entity) });
  }
  // On a phone, many arrows would hide the picture. A lit row shows its own.
  const arrows = sheet.isNarrow && relations.length > 4 ? [] : relations;
  sheet.graph([...boxes].map(([entity, box]) => [entity, { x: box.x + box.width / 2, y: box.y }]), arrows);
}

function shadeOutside(overlay, boxes, size) {
  const mask = svg(overlay, "mask", { id: "outside" });
  svg(mask, "rect", { ...size, fill: "white" });
  for (const box of boxes) svg(mask, "rect", { ...box, fill: "black" });
  svg(overlay, "rect", { ...size, class: "shade", mask: "url(#outside)" });
}
