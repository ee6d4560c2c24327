// Addresses like #/ops/Softmax, and the request that each stands for.
import { call, listTensors, pathOf, send } from "./api.js";
import { EXAMPLES } from "./examples.js";
import { layOut, parseRequest } from "./json.js";
import { modelTask, RECIPES, tableParts, tableTask } from "./recipes.js";

/** @param {string[]} parts */
export function address(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {string} name
 * @returns {Promise<Task>}
 */
async function opTask(name) {
  const listing = await (await send(pathOf("ops", name))).text();
  /** @type {Op} */
  const op = JSON.parse(listing).ops[0];
  const [exact] = /** @type {JsonObject[]} */ (parseRequest(listing).get("ops"));
  const text = layOut(exact.get("example") ?? null);
  return { title: op.name, summary: op.summary, path: pathOf("ops", op.name), text, op };
}

/**
 * @param {string[]} parts Of an address.
 * @returns {Promise<Task>}
 */
export async function findTask([kind, name = "", action = ""]) {
  if (kind === "ops") return opTask(name);
  if (kind === "models") return modelTask(await call(pathOf("models", name)));
  const example = kind === "examples" && EXAMPLES.get(name);
  if (example) return example;
  const recipe = kind === "tables" && RECIPES.find(({ id }) => id === action);
  if (!recipe) throw new Error("the console has no such page");
  const parts = tableParts(name, await listTensors());
  if (!parts || !recipe.fits(parts)) throw new Error(`"${name}" is no table for ${recipe.label}`);
  return tableTask(recipe, parts);
}
