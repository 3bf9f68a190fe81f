// Search by whole words, in any of their forms.

const FILLERS = new Set(["a", "an", "the", "is", "are"]);
const IRREGULAR = new Map([["has", "have"], ["lying", "lie"], ["lies", "lie"], ["people", "person"]]);

// The same for "carry", "carries" and "carrying"; "sit" and "sitting"; "bus" and "buses".
function stem(word) {
  return (IRREGULAR.get(word) ?? word)
    .replace(/(?<=..)ies$/, "y")
    .replace(/(?<=.[^su])s$/, "")
    .replace(/(?<=[aeiouy].*)([bdgmnpt])\1ing$/, "$1")
    .replace(/(?<=[aeiouy].*)ing$/, (_, at, whole) => (whole.slice(0, at).match(/^[^aeiou]*[aeiou][^aeiouwxy]$/) ? "e" : ""))
    .replace(/(?<=[aeiouy].*[aeiouy].*|[^aeiou]{2}|[aeiou][sx])e$/, "");
}

function wordsOf(text) {
  const words = text.normalize("NFC").toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const telling = words.filter((word) => !FILLERS.has(word));
  return (telling.length ? telling : words).map(stem);
}

const knownWords = new Map();
const wordsOfName = (name) => knownWords.get(name) ?? knownWords.set(name, wordsOf(name)).get(name);

class Search {
  constructor(text) {
    this.text = text.trim().toLowerCase();
    this.words = wordsOf(text);
    const parts = text.split(",");
    this.parts = parts.length === 3 && parts.map(wordsOf);
    this.fitsType = data.types.map((names) => this.fits(names));
  }

  // `names` are those of a triplet's three parts, or one name.
  fits(names) {
    const hasAll = (words, texts) => words.every((word) => texts.some((text) => wordsOfName(text).includes(word)));
    if (!this.parts) return hasAll(this.words, names);
    return names.length === 3 && this.parts.every((words, at) => hasAll(words, [names[at]]));
  }

  // The highest threshold at which the entry shows something that fits; -1 if it never does.
  levelIn(entry) {
    return entry.levels.reduce((best, [type, level]) => (this.fitsType[type] ? Math.max(best, level) : best), -1);
  }

  // By its file, its alerts or its failures. A number may be any part of a file's name.
  names(entry) {
    const alerts = Object.keys(entry.alerts).map((rule) => `alert ${rule}`);
    return (/\d/.test(this.text) && entry.name.toLowerCase().includes(this.text)) ||
      [entry.name, ...alerts, ...Object.keys(entry.outcomes).map(outcomeText)].some((text) => this.fits([text]));
  }
}
