// A set-up as text: in the page's address, and as the options of `explore` and of the command.

export const MAX_MOMENTUM = 0.999;
const MAX_SIZE = 1e50;
const SETTLING_TIME = 200; // milliseconds; browsers refuse many changes of address in a row

const number = (text) => (text.trim() ? Number(text) : NaN);
const numbers = (text) => text.split(",").map(number);
const isCount = (value, least, most = Infinity) =>
  Number.isInteger(value) && value >= least && value <= most;
const isPair = (pair) => pair.length === 2 && pair.every((value) => Math.abs(value) < MAX_SIZE);
const oneOf =
  (...choices) =>
  (value) =>
    choices.includes(value);

/** For each option: the name of its setting, how it is read, and what it may be on `n` rows. */
const OPTIONS = {
  step_size: ["stepSize", number, (value) => value > 0 && value < Infinity],
  momentum: ["momentum", number, (value) => value >= 0 && value <= MAX_MOMENTUM],
  batch_size: ["batchSize", number, (value, n) => isCount(value, 1, n)],
  sampling: ["sampling", String, oneOf("replacement", "reshuffle", "once", "in_order")],
  seed: ["seed", number, (value) => isCount(value, 0)],
  average: ["average", (text) => ({ true: true, false: false })[text], oneOf(true, false)],
  burn_in: ["burnIn", number, (value) => isCount(value, 0)],
  scaling: ["scaling", String, oneOf("raw", "length", "standard")],
  start: ["start", numbers, isPair],
  moved: [
    "moved", // a list of [row, x, y]
    (text) => (text ? text.split(";").map(numbers) : []),
    (moves, n) => moves.every(([row, ...point]) => isCount(row, 0, n - 1) && isPair(point)),
  ],
};

/** The settings that an address gives, and the names in it that give none. */
export function readAddress(address, n) {
  const [settings, unread] = [{}, []];
  for (const [name, text] of new URLSearchParams(address)) {
    const [setting, read, isAllowed] = Object.hasOwn(OPTIONS, name) ? OPTIONS[name] : [];
    if (setting && isAllowed(read(text), n)) settings[setting] = read(text);
    else unread.push(name);
  }
  return { settings, unread };
}

/** Each option's name and value. A number is printed with all the digits that it needs. */
function optionsOf(settings) {
  return Object.entries(OPTIONS).map(([name, [setting]]) => [name, settings[setting]]);
}

export function asAddress(settings) {
  const text = (name, value) => (name === "moved" ? value.join(";") : String(value));
  const fields = optionsOf(settings).map(([name, value]) => `${name}=${text(name, value)}`);
  return fields.join("&").replaceAll("e+", "e"); // a plus would be read as a space
}

export function asPython(settings) {
  const point = ([x, y]) => `(${x}, ${y})`;
  const special = {
    average: (value) => (value ? "True" : "False"),
    start: point,
    moved: (moves) => `{${moves.map(([row, ...to]) => `${row}: ${point(to)}`).join(", ")}}`,
  };
  const text = (name, value) => (special[name] ?? JSON.stringify)(value);
  const options = optionsOf(settings).map(([name, value]) => `${name}=${text(name, value)}`);
  return `jaxreg.explore(x, y, ${options.join(", ")})`;
}

export function asCommandOptions(settings) {
  const flags = ([name, value]) => {
    if (name === "average") return value ? "--average" : [];
    return (name === "moved" ? value : [value]).map((v) => `--${name.replace("_", "-")}=${v}`);
  };
  return optionsOf(settings).flatMap(flags).join(" ");
}

/** Keeps a saved page's address and its state alike. A notebook's address is not ours. */
export class Address {
  constructor(state) {
    this.state = state;
    this.isOurs = document.body.hasAttribute("data-jaxreg-page");
    this.unread = [];
    this.timer = null;
    if (!this.isOurs) return;
    this.read();
    addEventListener("hashchange", () => this.read());
  }

  read() {
    const { state } = this;
    const { settings, unread } = readAddress(location.hash.slice(1), state.x.length);
    clearTimeout(this.timer);
    state.open({ ...state.opening, ...settings });
    if (settings.moved?.length > state.settings.moved.length) unread.push("moved"); // no best line
    this.unread = unread;
    this.written = asAddress(state.settings);
  }

  get link() {
    return new URL(`#${asAddress(this.state.settings)}`, location.href).href;
  }

  draw() {
    const address = asAddress(this.state.settings);
    if (!this.isOurs || address === this.written) return;
    [this.written, this.unread] = [address, []];
    clearTimeout(this.timer);
    this.timer = setTimeout(() => history.replaceState(null, "", this.link), SETTLING_TIME);
  }
}
