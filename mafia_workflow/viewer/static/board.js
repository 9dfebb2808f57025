// One game at one step: its table, its log, its inspector and its beliefs.

const LOG_END_PIXELS = 8;

class Board {
  constructor({ onFollow, onStep } = {}) {
    Object.assign(this, { onFollow, onStep });
    this.phase = el("b", { class: "phase" });
    this.title = el("span", { class: "title" });
    this.stage = el("div", { class: "stage" });
    this.caption = el("p", { class: "caption", "aria-live": "polite" });
    this.scene = el("div", { class: "scene" }, el("div", { class: "sky" }, this.phase, this.title), this.stage, this.caption);
    this.log = el("ol", { class: "log panel", "aria-label": "Events so far" });
    this.inspector = el("aside", { class: "inspector panel", "aria-label": "Inspector" });
    this.suspicion = el("section", { class: "suspicion panel", hidden: true });
    this.element = el("div", { class: "board" }, this.scene, this.log, this.inspector, this.suspicion);
    new ResizeObserver(() => this.stage.clientWidth !== this.width && requestAnimationFrame(() => this.drawStage())).observe(this.stage);
    // Turning a phone changes the log's size, and must not take its end out of view.
    this.log.addEventListener("scroll", () => { this.isFollowing = this.isAtEndOfLog(); });
    new ResizeObserver(() => this.isFollowing && this.log.scrollTo(0, this.log.scrollHeight)).observe(this.log);
  }

  isAtEndOfLog() {
    return this.log.scrollTop + this.log.clientHeight >= this.log.scrollHeight - LOG_END_PIXELS;
  }

  // `marked` is the place in the log of the first decision that differs from the game beside it.
  show(game, step, perspective, { title = "", marked = null, found = "", thinking = [], row = null } = {}) {
    // Drawing the same again would close what the reader has opened.
    const key = JSON.stringify([step, perspective, title, marked, found, thinking, row?.id]);
    if (this.shown?.game === game && this.key === key) return;
    this.key = key;
    const known = { ...knowledge(game, step, perspective), thinking };
    const beliefs = beliefsKnown(game, known, perspective);
    const moving = movingSpeeches(game, beliefs, perspective);
    const isAnotherGame = row?.id !== this.shown?.id;
    this.shown = { game, known, perspective, id: row?.id };
    this.scene.classList.toggle("night", known.night);
    fill(this.phase, known.day ? `${known.night ? "☾ Night" : "☀︎ Day"} ${known.day}` : "The deal");
    fill(this.title, title);
    fill(this.caption, this.captionOf(game, known, perspective));
    this.drawStage();
    this.drawLog(known, perspective, { marked, found, moving, isAnotherGame });
    drawSuspicion(this.suspicion, game, known, beliefs, moving, perspective, this.onStep);
    drawInspector(this.inspector, game, known, perspective, row);
  }

  captionOf(game, known, perspective) {
    if (known.at === stepsOf(game, perspective).at(-1)) {
      if (game.stop === "void") return `The game is void: ${game.outage}`;
      if (game.stop === "policy_error") return "The game ends here: a trainable seat gave no legal move.";
    }
    const votes = tally((known.now?.ballots ?? []).map(([, target]) => target));
    if (votes.length) return `${known.now.kind === "kill" ? "To kill" : "Votes"}: ${votes.map((pair) => pair.join(" ")).join(" · ")}`;
    return arrowsOf(known.now).length ? [privateTag(known.now), known.now.line] : privateTag(known.now ?? {});
  }

  drawStage() {
    this.width = this.stage.clientWidth;
    if (this.shown && this.width) drawStage(this.stage, this.shown.game, this.shown.known, this.shown.perspective, this.onFollow);
  }

  drawLog(known, perspective, { marked, found, moving, isAnotherGame }) {
    const events = known.events.filter((event) => event.kind !== "role");
    const looks = (event) => [event.kind, event.at === known.at && "now", event.kind === "speech" && !event.text && "quiet",
      found && event.text?.toLowerCase().includes(found.toLowerCase()) && "found"];
    const tags = (event) => [
      event.at === marked && el("span", { class: "tag differs" }, "≠ first difference"),
      privateTag(event),
      knowsIfTrue(perspective, event) && event.claims?.some((claim) => claim.true === false) && el("span", { class: "tag lie" }, "✕ false"),
    ];
    // The log follows the game only while its end is in view. A reader who has scrolled up keeps their place.
    const place = this.log.scrollTop;
    this.isFollowing = isAnotherGame || this.isAtEndOfLog();
    fill(this.log, events.map((event) => el("li", {
      class: looks(event).filter(Boolean).map((name) => `is-${name}`).join(" "),
      onclick: () => this.onStep?.(event.at),
    }, tags(event), eventInWords(event), moving.has(event.at) && movementTag(moving.get(event.at)))));
    this.log.scrollTop = this.isFollowing ? this.log.scrollHeight : place;
  }
}
