// The replay page. Its address holds the dataset, the game, the step, the perspective and the dataset beside it.

const STEP_MILLISECONDS = 1100;

class Replay {
  constructor() {
    const handlers = {
      onFollow: (name) => go({ seat: route.seat === name ? null : name }),
      onStep: (step) => go({ step }),
    };
    this.boards = [new Board(handlers), new Board(handlers)];
    this.kept = new Map();
    this.turn = 0;
    const on = (id, event, action) => byId(id).addEventListener(event, () => attempt(() => action(byId(id).value)));
    on("dataset", "change", (dataset) => this.toSeed(this.game?.seed, dataset, true));
    on("rival", "change", (beside) => go({ beside }));
    on("perspective", "change", (seat) => go({ seat: seat === ALL ? null : seat }));
    on("seed", "change", (seed) => this.toSeed(seed.trim(), this.dataset.id, false));
    for (const id of ["winner", "illegal", "text"]) on(id, "change", () => go({}));
    on("scrubber", "input", (place) => go({ step: this.steps[place] }));
    on("back", "click", () => this.stepBy(-1));
    on("forward", "click", () => this.stepBy(1));
    on("previous-game", "click", () => this.gameBy(-1));
    on("next-game", "click", () => this.gameBy(1));
    on("play", "click", () => this.setPlaying(!this.playing));
    addEventListener("keydown", (event) => this.onKey(event));
  }

  onKey(event) {
    const isOwnKey = event.target.matches("input, select, textarea") || (event.key === " " && event.target.matches("button, summary"));
    const action = {
      ArrowLeft: () => this.stepBy(-1),
      ArrowRight: () => this.stepBy(1),
      ArrowUp: () => this.gameBy(-1),
      ArrowDown: () => this.gameBy(1),
      Home: () => this.stepBy(-Infinity),
      End: () => this.stepBy(Infinity),
      " ": () => this.setPlaying(!this.playing),
    }[event.key];
    if (!action || isOwnKey || byId("replay").hidden || !this.game || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  // The last answer to each kind of question is kept, so that stepping asks for nothing.
  async keep(kind, key, load) {
    if (this.kept.get(kind)?.key !== key) this.kept.set(kind, { key, value: load() });
    return this.kept.get(kind).value.catch((error) => {
      this.kept.delete(kind);
      throw error;
    });
  }

  rowsOf(kind, dataset) {
    return this.keep(kind, `${dataset.id} ${dataset.games}`, () => data.rows(dataset.id));
  }

  async toSeed(seed, id, orFirst) {
    const rows = await this.rowsOf("rows", catalogue.datasets.find((dataset) => dataset.id === id));
    const place = rows.findIndex((row) => row[0] === seed);
    if (place < 0 && !orFirst) throw new Error(`These games have no seed ${seed}.`);
    if (!orFirst) for (const filter of ["winner", "illegal", "text"]) byId(filter).value = "";
    await go({ dataset: id, game: Math.max(place, 0), step: null });
  }

  async matching(dataset, rows) {
    const [winner, illegal, text] = ["winner", "illegal", "text"].map((id) => byId(id).value);
    const found = text ? await this.keep("search", `${dataset.id} ${dataset.games} ${text}`, () => data.search(dataset.id, text)) : rows.keys();
    return [...found].filter((place) => rows[place] && (!winner || rows[place][1] === winner) && (!illegal || rows[place][2]));
  }

  async gameBeside(rival, seed) {
    const place = (await this.rowsOf("rival rows", rival)).findIndex((row) => row[0] === seed);
    return place < 0 ? null : this.keep("rival game", `${rival.id} ${place}`, () => data.game(rival.id, place));
  }

  async draw() {
    const turn = ++this.turn;
    const named = (id) => catalogue.datasets.find((dataset) => dataset.id === id);
    const [dataset, rival] = [named(route.dataset) ?? catalogue.datasets[0], named(route.beside)];
    const options = catalogue.datasets.map(({ id, name }) => [id, name]);
    offer(byId("dataset"), options, dataset.id);
    offer(byId("rival"), [["", "Nothing"], ...options], rival?.id ?? "");
    this.dataset = dataset;
    const rows = await this.rowsOf("rows", dataset);
    const places = await this.matching(dataset, rows);
    const place = places.find((each) => each >= (Number(route.game) || 0)) ?? places[0];
    Object.assign(this, { places, place });
    const game = place == null ? null : await this.keep("game", `${dataset.id} ${place}`, () => data.game(dataset.id, place));
    const other = game && rival && (await this.gameBeside(rival, game.seed));
    if (turn !== this.turn) return;
    this.game = game;
    if (game) return this.drawGames(rows, [game, other].filter(Boolean), [dataset, rival]);
    for (const id of ["position", "difference"]) fill(byId(id));
    fill(byId("boards"), el("p", { class: "panel" }, "No game matches these filters."));
  }

  drawGames(rows, games, datasets) {
    const seats = this.game.seats.map(({ name }) => [name, `${name} alone`]);
    const perspectives = [[ALL, "All-seeing"], [PUBLIC, "Public"], ...seats];
    const perspective = perspectives.some(([name]) => name === route.seat) ? route.seat : ALL;
    offer(byId("perspective"), perspectives, perspective);
    this.steps = [...new Set(games.flatMap((game) => stepsOf(game, perspective)))].sort((a, b) => a - b);
    this.stepPlace = Math.max(0, this.steps.findLastIndex((step) => step <= Number(route.step)));
    // A differing move may be a secret one, so only the all-seeing are shown it.
    const difference = games[1] && perspective === ALL && firstDifference(...games);
    const boards = this.boards.slice(0, games.length);
    byId("boards").classList.toggle("pair", games.length > 1);
    if (byId("boards").children.length !== boards.length || !boards[0].element.isConnected) fill(byId("boards"), boards.map((board) => board.element));
    boards.forEach((board, n) => board.show(games[n], this.steps[this.stepPlace], perspective, {
      title: [datasets[n].name, n === 0 && rows[this.place][3]].filter(Boolean).join(" · "),
      marked: difference ? difference[n].at : null,
    }));
    fill(byId("difference"), datasets[1] && this.comparison(games, difference, perspective));
    Object.assign(byId("scrubber"), { max: this.steps.length - 1, value: this.stepPlace });
    const number = this.places.indexOf(this.place);
    if (document.activeElement !== byId("seed")) byId("seed").value = this.game.seed;
    offer(byId("seeds"), [...new Set(this.places.slice(number, number + 200).map((place) => rows[place][0]))].map((seed) => [seed, ""]));
    fill(byId("position"), `Step ${this.stepPlace + 1} of ${this.steps.length} · game ${(number + 1).toLocaleString("en")} of ${this.places.length.toLocaleString("en")}`);
  }

  comparison(games, difference, perspective) {
    const note = (...words) => el("p", { class: "notice" }, words);
    if (!games[1]) return note(`The other games have no seed ${games[0].seed}.`);
    if (perspective !== ALL) return note("The first differing move is marked in the all-seeing perspective.");
    if (!difference) return note("Every move is the same in both games.");
    const [one, other] = difference.map((decision) => `${decision.player}: ${moveInWords(decision)}`);
    return note(`≠ First differing move. ${one}, against ${other}. `, el("button", { onclick: () => go({ step: difference[0].at }) }, "Go to it"));
  }

  stepBy(count) {
    return this.game && go({ dataset: this.dataset.id, game: this.place, step: this.steps[clamp(this.stepPlace + count, 0, this.steps.length - 1)] });
  }

  gameBy(count) {
    const game = this.places[this.places.indexOf(this.place) + count];
    return game != null && go({ dataset: this.dataset.id, game, step: null });
  }

  setPlaying(playing) {
    clearTimeout(this.timer);
    this.playing = playing;
    fill(byId("play"), playing ? "Pause" : "Play");
    if (!playing) return;
    this.timer = setTimeout(async () => {
      const moved = !byId("replay").hidden && this.game && (this.stepPlace < this.steps.length - 1 ? this.stepBy(1) : this.gameBy(1));
      await moved;
      this.setPlaying(this.playing && Boolean(moved));
    }, STEP_MILLISECONDS / Number(byId("speed").value));
  }
}
