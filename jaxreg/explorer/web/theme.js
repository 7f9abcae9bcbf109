// The style sheet's colours, for the canvases, which no theme reaches by itself.

const NAMES = [
  "paper",
  "ink",
  "data",
  "faint",
  "run",
  "light",
  "ahead",
  "average",
  "accent",
  "pin",
];
const PREFERENCES = ["(prefers-color-scheme: dark)", "(forced-colors: active)"];

export class Theme {
  /** `swatch` is an element on which to try each colour, to learn what the browser makes of it. */
  constructor(swatch, changed) {
    this.swatch = swatch;
    this.known = null;
    this.queries = PREFERENCES.map((preference) => matchMedia(preference));
    for (const query of this.queries) {
      query.addEventListener("change", () => {
        this.known = null;
        changed();
      });
    }
  }

  get colours() {
    const resolved = (name) => {
      this.swatch.style.color = `var(--${name})`;
      return [name, getComputedStyle(this.swatch).color];
    };
    this.known ??= Object.fromEntries(NAMES.map(resolved));
    return this.known;
  }
}
