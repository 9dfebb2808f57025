// The live page. While a person has a seat, the server sends that seat's view and nothing more.

const QUESTIONS = {
  talk: "Tell your partners whom to kill.", kill: "Whom do you kill?", check: "Whom do you check?", protect: "Whom do you shield?",
  potion: "Do you use a potion?", shoot: "You are out. Whom do you shoot?", last_words: "You are out. Any last words?",
  speech: "Your turn to speak.", floor: "Do you ask for the floor?", interrupt: "Do you overpower the speaker?",
  bid: "What do you bid to speak next?", vote: "Whom do you vote out?", runoff: "Runoff. Whom do you vote out?",
};
const SEAT_CHOICES = { none: "None: I watch", town: "A Town seat", mafia: "A Mafia seat", any: "Any seat" };
const MOST_BUTTONS = 10;

class LiveGame {
  constructor() {
    this.board = new Board();
    this.state = {};
    this.asked = 0;
    const fields = { preset: "Game", town: "Town", mafia: "Mafia", seat: "Your seat" };
    const selects = Object.keys(fields).map((key) =>
      offer(el("select", { id: `live-${key}` }), catalogue.live[key].map((name) => [name, key === "seat" ? SEAT_CHOICES[name] : name])));
    const choice = () => Object.fromEntries(Object.keys(fields).map((key, n) => [key, selects[n].value]));
    fill(byId("live-setup"), Object.values(fields).map((name, n) => el("label", null, name, selects[n])),
      el("button", { class: "primary", onclick: () => attempt(() => this.ask("live/start", choice())) }, "Start a game"));
    this.tick();
  }

  async tick() {
    if (!byId("live").hidden) await attempt(() => (this.state.over ? this.draw() : this.ask("live")), true);
    setTimeout(() => this.tick(), 450);
  }

  // An answer that a later request has overtaken is dropped.
  async ask(path, body) {
    const asked = ++this.asked;
    const state = await api(path, null, body);
    if (asked !== this.asked) return;
    if (state.id !== this.state.id) this.step = 0;
    this.state = state;
    this.draw();
  }

  // A watcher is shown one more step each time. A person sees all that their seat knows.
  draw() {
    const { id, game, you, turn, over, error, rules } = this.state;
    const perspective = you && !over ? you : ALL;
    if (game) this.step = stepsOf(game, perspective).find((step) => step > this.step && !you) ?? game.events.length - 1;
    const ended = over && (!game || this.step === game.events.length - 1);
    const [scene, prompt] = [[id, this.step, perspective, Boolean(game)].join(), [id, turn?.id, ended].join()];
    if (scene !== this.scene) {
      fill(byId("live-board"), game && this.board.element);
      if (game) this.board.show(game, this.step, perspective, { title: you ? `You are ${you}` : "" });
      if (rules && !byId("live-rules").textContent.includes(rules)) fill(byId("live-rules"), el("details", { class: "panel" }, el("summary", null, "Rules"), el("pre", null, rules)));
    }
    if (prompt !== this.prompt) {
      const status = !id ? "Choose a game and its players." : error ?? (ended ? this.ending(game, you) : "The game is being played…");
      fill(byId("live-turn"), turn ? this.form(turn) : el("p", { class: "notice" }, status));
    }
    Object.assign(this, { scene, prompt });
  }

  ending(game, you) {
    const side = you && sideOf(game.seats.find((seat) => seat.name === you).role);
    const result = !side || !["town", "mafia"].includes(game.outcome) ? "" : game.outcome === side ? " You won." : " You lost.";
    return `The game is over.${result}`;
  }

  form(turn) {
    const takesText = turn.options.some((option) => option.takes_text);
    const text = takesText && el("textarea", { id: "speech", rows: 2, maxlength: turn.limit, "aria-label": "Your speech", placeholder: "Your speech. Leave it empty to say nothing." });
    const send = (option) => attempt(() => this.ask("live/move", { turn: turn.id, option, text: text ? text.value : "" }));
    const list = offer(el("select", { "aria-label": "Your move" }), turn.options.map((option, n) => [n, option.label]));
    const choices = turn.options.length > MOST_BUTTONS
      ? [list, el("button", { class: "primary", onclick: () => send(Number(list.value)) }, "Play this")]
      : turn.options.map((option, n) => el("button", { onclick: () => send(n) }, option.label));
    const credits = turn.credits ? ` You have ${turn.credits} credit(s).` : "";
    return el("div", { class: "panel turn", "data-turn": turn.id }, el("b", null, QUESTIONS[turn.ask] + credits), text, el("div", { class: "buttons" }, choices));
  }
}
