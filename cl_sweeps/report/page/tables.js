// Sorting and filtering. Only a table's first rows are laid out, which keeps a page of thousands responsive.

const MORE_ROWS = 200;
const MISSING = ["", "–"];

/** Texts and numbers in turn, so that "lr=0.03" comes before "lr=0.1", and "buffer=500" before "buffer=5120". */
const piecesOf = (text) =>
  text.toLowerCase().split(/(\d+(?:\.\d+)?(?:e[-+]\d+)?)/).map((piece, place) => (place % 2 ? Number(piece) : piece));

/** null for a missing value. */
function sortKey(cell) {
  const number = cell.getAttribute("data-v");
  if (number !== null) return number ? [Number(number)] : null;
  return MISSING.includes(cell.textContent) ? null : piecesOf(cell.textContent);
}

function compareKeys(one, other) {
  const place = one.findIndex((piece, index) => piece !== other[index]);
  if (place < 0 || place >= other.length) return one.length - other.length;
  return one[place] < other[place] ? -1 : 1;
}

class Table {
  #rows;

  constructor(block) {
    this.block = block;
    this.headings = [...block.querySelectorAll("th[data-name]")];
    this.body = block.querySelector("tbody");
    this.elements = [...this.body.rows];
    this.kept = this.elements; // by the filter
    this.order = null; // a column, and 1 for ascending or -1 for descending
    this.firstRows = Number(this.body.dataset.firstRows);
    this.more = block.querySelector(".more");

    this.headings.forEach((heading, column) => heading.addEventListener("click", () => this.sortBy(column)));
    this.more.querySelector("button").addEventListener("click", () => this.show(this.shown + MORE_ROWS));
    this.count(this.firstRows);
  }

  /** Made when the filter is first used. */
  get rows() {
    return (this.#rows ??= this.elements.map((element) => new Row(element)));
  }

  /** The place of a column as the filter names it, with "_" for a space; -1 if there is none. */
  column(name) {
    return this.headings.findIndex((heading) => heading.dataset.name.toLowerCase().replaceAll(" ", "_") === name);
  }

  keep(rows) {
    const kept = rows.map((row) => row.element);
    if (kept.length === this.kept.length && kept.every((element, place) => element === this.kept[place])) return;
    this.kept = kept;
    this.show(this.firstRows);
  }

  /** The first click puts the best score on top, the second reverses that, and the third restores the order. */
  sortBy(column) {
    const first = this.headings[column].querySelector(".direction")?.textContent.includes("↑") ? -1 : 1;
    if (this.order?.column !== column) this.order = { column, sign: first };
    else this.order = this.order.sign === first ? { column, sign: -first } : null;
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    if (this.order) this.headings[column].setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
    this.show(this.firstRows);
    this.block.querySelector(".scroll").scrollTop = 0;
  }

  /** Missing values come last in both directions. */
  sorted() {
    if (!this.order) return this.kept;
    const keyed = this.kept.map((element) => ({ element, key: sortKey(element.cells[this.order.column]) }));
    const known = keyed.filter(({ key }) => key).sort((one, other) => this.order.sign * compareKeys(one.key, other.key));
    return [...known, ...keyed.filter(({ key }) => !key)].map(({ element }) => element);
  }

  show(limit) {
    const shown = this.sorted().slice(0, limit);
    for (const element of shown) element.hidden = false;
    this.body.replaceChildren(...shown);
    this.count(limit);
  }

  count(limit) {
    const [kept, all] = [this.kept.length, this.elements.length];
    const written = (number) => number.toLocaleString("en");
    this.shown = Math.min(limit, kept);
    const sentences = [];
    if (kept < all) sentences.push(`The filter keeps ${written(kept)} of ${written(all)} rows.`);
    if (this.shown < kept) sentences.push(`The first ${written(this.shown)} of ${written(kept)} are shown.`);
    this.more.hidden = !sentences.length;
    this.more.querySelector("span").textContent = sentences.join(" ");
    this.more.querySelector("button").hidden = this.shown === kept;
  }
}

const tables = [...document.querySelectorAll(".table")].map((block) => new Table(block));
const filterBox = document.getElementById("filter");

filterBox.addEventListener("input", () => {
  filtered(tables, filterBox.value).forEach((rows, place) => tables[place].keep(rows));
});
