// What the words in the filter mean. A row is kept if it meets all of them; docs/page.md has examples.

const COMPARISONS = {
  "<": (one, other) => one < other,
  "<=": (one, other) => one <= other,
  ">": (one, other) => one > other,
  ">=": (one, other) => one >= other,
  "=": (one, other) => one === other,
};

/** Without the punctuation around them, as in "(buffer=200," and "failed:". */
const wordsOf = (text) => text.toLowerCase().split(/[,:;)]*(?:\s+\(?|$)/).filter(Boolean);

/** NaN for what is not a number, such as an empty text. */
const numberIn = (text) => (text ? Number(text.replace("−", "-")) : NaN);

/** A condition's settings by name, in lower case. */
function settingsOf(condition) {
  condition.byName ??= new Map(condition.settings.map((place) => nameAndValue(data.settings[place].toLowerCase())));
  return condition.byName;
}

/** A table's row, with what it can be found by. */
class Row {
  constructor(element) {
    this.element = element;
    // A comparison is found by its first condition. For the other, there is "against=".
    const [own, ...others] = element.querySelectorAll(".name");
    const texts = [...element.cells]
      .filter((cell) => !cell.hasAttribute("data-v") && !others.includes(cell))
      .map((cell) => cell.textContent);
    const link = element.querySelector("a");
    const linked = link && addressed(link.getAttribute("href")).condition;
    if (linked) texts.push(linked.method);
    this.condition = own && linked; // a row of the paper's table has a method, but several conditions
    this.words = wordsOf(texts.join(" "));
  }

  /** The words and the number under a name: in that column, or else in that setting. */
  field(name, column) {
    if (column >= 0) {
      const cell = this.element.cells[column];
      const linked = cell.className === "name" && addressed(cell.firstChild.getAttribute("href")).condition;
      const words = wordsOf(linked ? `${cell.textContent} ${linked.method}` : cell.textContent);
      return { words, number: numberIn(cell.getAttribute("data-v") ?? cell.textContent) };
    }
    const value =
      (this.condition && settingsOf(this.condition).get(name)) ??
      this.words.find((word) => word.startsWith(`${name}=`))?.slice(name.length + 1);
    return value === undefined ? undefined : { words: [value], number: numberIn(value) };
  }
}

/** "er,derpp". A word that some row has is matched whole, since "er" is also a part of "buffer". */
function wordTest(term, tables) {
  const tests = term.split(",").filter(Boolean).map((choice) => {
    const isWord = (row) => row.words.includes(choice);
    const isPart = (row) => row.words.some((word) => word.includes(choice));
    return tables.some((table) => table.rows.some(isWord)) ? isWord : isPart;
  });
  return () => (row) => tests.some((test) => test(row));
}

/** "buffer=200,500" or "accuracy>50". It does not apply to a table that has no such column or setting. */
function fieldTest(name, sign, value, tables) {
  const choices = [value, ...value.split(",")];
  const meets = (field) =>
    choices.some((choice) => COMPARISONS[sign](field.number, numberIn(choice)) || (sign === "=" && field.words.includes(choice)));
  const having = tables.filter((table) => table.rows.some((row) => row.field(name, table.column(name))));
  return (table) => {
    if (having.length && !having.includes(table)) return () => true;
    const column = table.column(name);
    return (row) => {
      const field = row.field(name, column);
      return field !== undefined && (!value || meets(field));
    };
  };
}

/** For each of the tables, the rows that the text keeps. */
function filtered(tables, text) {
  const terms = text.toLowerCase().replace(/\s*([<>]=?|=|,)\s*/g, "$1").split(/\s+/).filter(Boolean);
  const tests = terms.map((term) => {
    const [, name, sign, value] = term.match(/^([^<>=]+)([<>]=?|=)(.*)$/) ?? [];
    return name ? fieldTest(name, sign, value, tables) : wordTest(term, tables);
  });
  return tables.map((table) => tests.reduce((rows, test) => rows.filter(test(table)), table.rows));
}
