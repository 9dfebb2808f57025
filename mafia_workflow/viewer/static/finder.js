// Finding games among the datasets. A link names a game by its id, and by its dataset's name as the first place to look.

// Each of these filters offers the values that its dataset has.
const COMPANY = ["trained", "opponent", "partner"];
const FILTERS = ["winner", "illegal", "text", ...COMPANY];
const noFilters = () => Object.fromEntries(FILTERS.map((filter) => [filter, null]));

class Finder {
  constructor() {
    this.kept = new Map();
  }

  // The last answer to each kind of question is kept, so that stepping asks for nothing.
  async keep(kind, key, load) {
    if (this.kept.get(kind)?.key !== key) this.kept.set(kind, { key, value: load() });
    return this.kept.get(kind).value.catch((error) => {
      this.kept.delete(kind);
      throw error;
    });
  }

  // Older links have a dataset's number.
  dataset(nameOrNumber) {
    return catalogue.datasets.find(({ id, name }) => nameOrNumber === name || nameOrNumber === id);
  }

  rows(dataset) {
    return this.keep(`rows ${dataset.id}`, `${dataset.name} ${dataset.games} ${dataset.end}`, async () =>
      (await data.rows(dataset.id)).map(([seed, result, illegal, note, id, rules, trained, opponent, partner], place) =>
        ({ seed, result, illegal, note, id, rules, trained, opponent, partner: partner || "none", place, dataset })));
  }

  game(kind, row) {
    return this.keep(kind, row.id, () => data.game(row.dataset.id, row.place));
  }

  // The row that an address names. Older links have its place.
  async named({ id, dataset: name, game: place }) {
    const first = this.dataset(name) ?? firstOfTheReport();
    if (!id) return (await this.rows(first))[Number(place) || 0] ?? (await this.rows(first))[0];
    return this.first(first, (row) => row.id === id);
  }

  // The first row that is wanted, in this dataset or else in any other.
  async first(nearest, isWanted) {
    for (const dataset of [nearest, ...catalogue.datasets]) {
      const row = (await this.rows(dataset)).find(isWanted);
      if (row) return row;
    }
    return null;
  }

  async matching(dataset, { winner, illegal, text, seat = ALL, ...company }) {
    const rows = await this.rows(dataset);
    const places = text ? await this.keep("search", `${dataset.id} ${dataset.end} ${seat} ${text}`, () => data.search(dataset.id, text, seat)) : rows.keys();
    return [...places].map((place) => rows[place]).filter((row) => row && (!winner || row.result === winner) && (!illegal || row.illegal)
      && COMPANY.every((filter) => !company[filter] || row[filter] === company[filter]));
  }

  // Every other game on the same seed and rules.
  async peers({ id, seed, rules }) {
    const datasets = await Promise.all(catalogue.datasets.map((dataset) => this.rows(dataset)));
    return datasets.flatMap((rows) => rows.filter((row) => row.seed === seed && row.rules === rules && row.id !== id));
  }
}

const firstOfTheReport = () => catalogue.datasets.find((dataset) => dataset.report === reportPlace()) ?? catalogue.datasets[0];
const playedBy = (dataset) => dataset.teacher && `played by ${dataset.teacher}, not the model`;
const nameOf = (row) => [row.dataset.name, row.note, playedBy(row.dataset)].filter(Boolean).join(" · ");
