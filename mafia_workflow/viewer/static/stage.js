// The table: seats around it, arrows across it, and the speech or result in its middle.

// Seats at equal distances around an oval, which grows taller until no two cards touch.
function seating(count, width, card) {
  const rx = (width - card.width) / 2 - 12;
  for (let ry = clamp(rx * 0.62, 140, 205); ; ry += 8) {
    const curve = (value) => Math.sign(value) * Math.abs(value) ** 0.8;
    const outline = Array.from({ length: 721 }, (_, n) => (n * Math.PI) / 360).map((angle) => ({
      x: width / 2 + rx * curve(Math.sin(angle)),
      y: ry + card.height / 2 + 16 - ry * curve(Math.cos(angle)),
    }));
    // Distance is measured in cards, because a card is wider than it is tall.
    const apart = (a, b) => Math.max(Math.abs(a.x - b.x) / (card.width + 12), Math.abs(a.y - b.y) / (card.height + 18));
    let length = 0;
    const along = outline.map((point, n) => (length += n && apart(point, outline[n - 1])));
    const points = Array.from({ length: count }, (_, n) => outline[along.findIndex((d) => d >= (length * n) / count)]);
    if (points.every((a, i) => points.slice(0, i).every((b) => apart(a, b) >= 1)) || ry > 2000) {
      return { points, rx, ry, height: 2 * ry + card.height + 32 };
    }
  }
}

function arrowsOf(event) {
  if (event?.ballots) return event.ballots;
  return event?.player && event.target && !event.text && event.kind !== "speech" ? [[event.player, event.target]] : [];
}

// An arrow leaves and arrives on the side of a card that faces the middle, so it never runs behind another card.
function arrow(from, to, middle, card) {
  const between = (a, b, share) => ({ x: a.x + (b.x - a.x) * share, y: a.y + (b.y - a.y) * share });
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  // Each keeps to its own right, so that two seats can vote for each other.
  const aside = { x: (14 * (from.y - to.y)) / length, y: (14 * (to.x - from.x)) / length };
  const inward = (seat) => ({ x: middle.x + aside.x, y: between(seat, middle, 0.45).y + aside.y });
  const bend = (seat, other) => between(inward(seat), between(other, middle, 0.5), 0.25);
  const edge = (seat, toward, gap) =>
    between(seat, toward, Math.min((card.width / 2 + gap) / Math.abs(toward.x - seat.x), (card.height / 2 + gap) / Math.abs(toward.y - seat.y)));
  const [first, second] = [bend(from, to), bend(to, from)];
  const [start, end] = [edge(from, first, 2), edge(to, second, 10)];
  const [one, two, three, four] = [start, first, second, end].map(({ x, y }) => `${x},${y}`);
  return svg("path", { class: "arrow", d: `M${one} C${two} ${three} ${four}`, "marker-end": "url(#head)" });
}

function seatCard(game, name, known, votes, isFollowed, onFollow) {
  const role = known.roles.get(name);
  const gone = known.gone.get(name);
  const isActing = known.now?.player === name;
  const classes = ["seat", role && sideOf(role), gone && "gone", isActing && "acting", isFollowed && "followed"];
  const target = arrowsOf(known.now).find(([from]) => from === name)?.[1];
  const status = [known.thinking.includes(name) && "thinking…", gone && `✕ ${gone}`, target && `→ ${target}`, isActing && known.now.text && "speaks", isFollowed && "followed"].find(Boolean);
  const attributes = { class: classes.filter(Boolean).join(" "), "data-seat": name, "aria-pressed": String(isFollowed) };
  return el("button", { ...attributes, disabled: !onFollow, onclick: () => onFollow(name) },
    el("b", null, name),
    el("span", { class: "role" }, role ? `${sideOf(role) === "mafia" ? "◆ " : ""}${titled(role)}` : known.cleared.has(name) ? clearedName(game) : "?"),
    el("small", null, status),
    votes ? el("i", { class: "votes", title: `${votes} for ${name}` }, votes) : null);
}

// A speech is shown as it was typed. Its narration has had its brackets and quotation marks swapped.
function eventInWords(event) {
  if (!SPEECHES.includes(event.kind) || !event.text) return [event.line];
  const manner = { last_words: "’s last words", talk: event.target ? `, proposing ${event.target}` : ", in private" }[event.kind];
  return [el("b", null, event.player), manner ?? (event.target ? `, in ${event.target}’s slot` : ""), ": ", el("q", null, event.text)];
}

function drawStage(stage, game, known, perspective, onFollow) {
  const width = stage.clientWidth;
  const card = width < 520 ? { width: 76, height: 56 } : { width: 96, height: 62 };
  const { points, rx, ry, height } = seating(game.seats.length, width, card);
  const places = new Map(game.seats.map((seat, n) => [seat.name, points[n]]));
  const arrows = arrowsOf(known.now);
  const votes = new Map(tally((known.now?.ballots ?? []).map(([, target]) => target)));
  const cards = game.seats.map(({ name }) => {
    const element = seatCard(game, name, known, votes.get(name), perspective === name, onFollow);
    const { x, y } = places.get(name);
    const box = { left: x - card.width / 2, top: y - card.height / 2, ...card };
    for (const [side, size] of Object.entries(box)) element.style[side] = `${size}px`;
    return element;
  });
  const drawing = svg("svg", { width, height, "aria-hidden": "true" },
    svg("marker", { id: "head", viewBox: "0 0 10 10", refX: 4, refY: 5, markerWidth: 5.5, markerHeight: 5.5, orient: "auto" },
      svg("path", { d: "M0,0 L10,5 L0,10 Z", fill: "context-stroke" })),
    svg("ellipse", { class: "felt", cx: width / 2, cy: height / 2, rx: rx - 6, ry: ry - 4 }),
    arrows.filter(([from, to]) => from !== to).map(([from, to]) => arrow(places.get(from), places.get(to), { x: width / 2, y: height / 2 }, card)));
  const words = known.now ? eventInWords(known.now) : ["The roles are dealt."];
  const middle = !arrows.length && el("div", { class: `middle ${known.now?.kind === "end" ? "result" : ""}` }, words);
  if (middle) Object.assign(middle.style, { maxWidth: `${1.6 * rx - card.width - 12}px`, maxHeight: `${1.5 * ry - card.height - 12}px` });
  const focused = stage.contains(document.activeElement) && document.activeElement.dataset.seat;
  stage.style.height = `${height}px`;
  fill(stage, drawing, middle, cards);
  cards.find((element) => element.dataset.seat === focused)?.focus();
}
