// The pages of what the server keeps: the lists of models and tensors, and one tensor.
import { call, errorView, listModels, listTensors, pathOf, send } from "./api.js";
import { button, card, el, fill, longTable, muted, saveFile } from "./dom.js";
import { elementCount, size, typeAndShape } from "./format.js";
import { outputViews } from "./pictures.js";
import { modelSummary } from "./signature.js";
import { address } from "./tasks.js";
import { STORED_EVENT, tableLinks, uploadView } from "./upload.js";

const MOST_DRAWN = 1 << 20;

/**
 * Asks for a second press, since nothing brings back what is deleted.
 * @param {"tensors" | "models"} kind
 * @param {string} name
 * @param {HTMLElement} trouble
 */
function deleter(kind, name, trouble) {
  const remove = async () => {
    if (element.classList.toggle("danger")) return fill(element, "Really delete?");
    try {
      await send(pathOf(kind, name), { method: "DELETE" });
      document.dispatchEvent(new Event(STORED_EVENT));
    } catch (error) {
      fill(trouble, errorView(error));
    }
  };
  const element = button("Delete", remove);
  element.addEventListener("blur", () => {
    element.classList.remove("danger");
    fill(element, "Delete");
  });
  return element;
}

/** @param {HTMLElement} trouble */
async function lists(trouble) {
  const [models, tensors] = await Promise.all([listModels(), listTensors()]);
  const modelTable = longTable(["Name", "What it is", ""], models, (model) => [
    model.ready ? el("a", { href: address("models", model.name) }, model.name) : model.name,
    model.ready ? modelSummary(model) : model.reason,
    model.read_only ? "read-only" : deleter("models", model.name, trouble),
  ]);
  const tensorTable = longTable(["Name", "Type and shape", "Size", ""], tensors, (tensor) => [
    el("a", { href: address("tensors", tensor.name) }, tensor.name),
    typeAndShape(tensor),
    `${size(tensor.bytes)}${tensor.persistent ? "" : ", not on disk"}`,
    deleter("tensors", tensor.name, trouble),
  ]);
  return [
    card("Models", models.length ? modelTable : muted("None yet.")),
    card("Tensors", tensors.length ? tensorTable : muted("None yet.")),
  ];
}

/** @param {AbortSignal} leaving */
export async function storedView(leaving) {
  const trouble = el("div");
  const holder = el("div", { id: "lists", class: "stack" });
  let latest = 0;
  const refresh = async () => {
    const turn = ++latest;
    const views = await lists(trouble).catch((error) => [errorView(error)]);
    if (turn !== latest) return;
    fill(trouble);
    fill(holder, ...views);
  };
  document.addEventListener(STORED_EVENT, refresh, { signal: leaving });
  await refresh();
  const summary = muted('Models run by name, and any request can use a tensor as "@name".');
  const head = el("div", {}, el("h1", {}, "Stored"), summary);
  return el("div", { class: "stack page" }, head, uploadView, trouble, holder);
}

/** @param {string} name */
export async function tensorView(name) {
  const tensors = await listTensors();
  const listed = tensors.find((tensor) => tensor.name === name);
  const path = pathOf("tensors", name);
  const pictures =
    listed && elementCount(listed.shape) > MOST_DRAWN
      ? [muted(`${typeAndShape(listed)} is too large to draw.`)]
      : outputViews([await call(path)]);
  const trouble = el("div");
  const save = () =>
    send(`${path}?format=npy`)
      .then(async (response) => saveFile(await response.blob(), `${name}.npy`))
      .catch((error) => fill(trouble, errorView(error)));
  const actions = [...tableLinks(name, tensors), button("Save as .npy", save)];
  return el(
    "div",
    { class: "stack page" },
    el("h1", {}, name),
    el("div", { class: "row" }, ...actions),
    trouble,
    card("Contents", ...pictures),
  );
}
