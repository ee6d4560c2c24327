// A request as code to copy. A key is read from TENSORPOST_API_KEY, and never written out.
import { ROOT } from "./api.js";
import { parseRequest } from "./json.js";
import { currentKey } from "./key.js";
import { cProgram } from "./snippet_c.js";
import { pythonProgram } from "./snippet_python.js";

/** Linux allows an argument 128 KiB. */
const MOST_ARGUMENT_LENGTH = 30_000;
const MEMBERS = ["inputs", "attributes", "nodes", "outputs", "parameters", "repeat", "id"];

/**
 * @typedef {object} Source What a program is written from.
 * @property {string} url
 * @property {string} route "ops", "models" or "run".
 * @property {string} name Of the op or the model.
 * @property {Op} [op]
 * @property {Model} [model]
 * @property {JsonObject} request
 * @property {boolean} streams
 */

/** @param {string} text */
function shellWord(text) {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

/**
 * @param {Task} task
 * @param {string} text
 */
function curlCommand(task, text) {
  const lines = [
    `curl${/"stream":\s*true/.test(text) ? " -N" : ""} ${shellWord(ROOT + task.path)}`,
  ];
  if (currentKey()) lines.push('-H "Authorization: Bearer $TENSORPOST_API_KEY"');
  parseRequest(text); // So it neither starts with @, which names a file, nor has the line END.
  const isLong = text.length > MOST_ARGUMENT_LENGTH;
  lines.push(isLong ? `--data-binary @- <<'END'\n${text}\nEND` : `-d ${shellWord(text)}`);
  return `${lines.join(" \\\n  ")}\n`;
}

/**
 * @param {Task} task
 * @param {string} text
 * @returns {Source}
 */
function sourceOf(task, text) {
  /** @type {JsonObject} */
  const request = new Map();
  for (const [key, value] of parseRequest(text)) {
    const member = key.toLowerCase().replaceAll("_", "");
    if (!MEMBERS.includes(member)) throw new SyntaxError(`"${key}" is no member of a request`);
    if (request.has(member)) throw new SyntaxError(`it gives "${member}" twice`);
    if (value !== null) request.set(member, value);
  }
  const repeat = request.get("repeat");
  const streams = repeat instanceof Map && repeat.get("stream") === true;
  const [, route, name = ""] = task.path.split("/").map(decodeURIComponent);
  return { url: ROOT.slice(0, -1), route, name, op: task.op, model: task.model, request, streams };
}

/**
 * Each throws a SyntaxError if the text is no request.
 * @type {Map<string, (task: Task, text: string) => string>}
 */
export const LANGUAGES = new Map([
  ["curl", curlCommand],
  ["C", (task, text) => cProgram(sourceOf(task, text))],
  ["Python", (task, text) => pythonProgram(sourceOf(task, text))],
]);
