// Reads Prometheus's text format.

const SAMPLE = /^(\w+)(?:\{(.*)\})? (\S+)/gm;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;

export class Metrics {
  /** @param {string} text */
  constructor(text) {
    this.samples = [...text.matchAll(SAMPLE)].map(([, name, labels = "", value]) => ({
      name,
      labels: new Map([...labels.matchAll(LABEL)].map(([, key, word]) => [key, word])),
      value: Number(value),
    }));
  }

  /**
   * @param {string} name
   * @param {(labels: Map<string, string>) => boolean} wanted
   */
  sum(name, wanted = () => true) {
    const chosen = this.samples.filter((sample) => sample.name === name && wanted(sample.labels));
    return chosen.reduce((total, sample) => total + sample.value, 0);
  }

  /**
   * The sum for each value of a label, in the order of the text.
   * @param {string} name
   * @param {string} label
   */
  by(name, label) {
    /** @type {Map<string, number>} */
    const sums = new Map();
    for (const sample of this.samples) {
      const key = sample.name === name && sample.labels.get(label);
      if (key) sums.set(key, (sums.get(key) ?? 0) + sample.value);
    }
    return sums;
  }
}
