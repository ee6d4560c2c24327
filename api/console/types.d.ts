// The server's replies, and what the console's modules hand each other. Only the checker reads this.

/** Text is an element of BYTES, a float that is not finite, or an integer too long for a double. */
type TensorElement = number | string | boolean;

interface Port {
  name: string;
  datatype: string;
  shape: number[];
}

interface Tensor extends Port {
  data?: TensorElement[];
  stored?: string;
}

interface StoredTensor extends Port {
  bytes: number;
  persistent: boolean;
}

interface Step {
  ops: string[];
  algorithm: string;
  provider: string;
  precision: string;
  chosen_by: string;
  device?: string;
  count?: number;
  time_us?: number;
}

interface RunReport {
  device: string;
  devices?: number[];
  split?: { rows: number[] };
  timing_us: Record<string, number>;
  precision: { requested: string; compute: string[]; accumulate: string[] };
  algorithms: Step[];
  steps?: Step[];
  batch_size: number;
  plan: string;
  cuda_graph: string;
  memory_bytes: number;
  warnings?: string[];
}

interface Reply {
  outputs: Tensor[];
  steps?: number;
  report?: RunReport;
}

interface OpPort {
  name: string;
  aliases: string[];
  types: string[];
  optional: boolean;
  variadic?: boolean;
}

interface OpAttribute {
  name: string;
  type: string;
  required: boolean;
  default?: unknown;
  choices?: string[];
}

interface Op {
  name: string;
  aliases: string[];
  summary: string;
  inputs: OpPort[];
  outputs: OpPort[];
  attributes: OpAttribute[];
  algorithms: string[];
}

interface Model {
  name: string;
  ready: boolean;
  reason?: string;
  platform: string;
  inputs: Port[];
  outputs: Port[];
  node_count: number;
  bytes: number;
  read_only: boolean;
}

interface TableColumn {
  name: string;
  use: string;
  holds?: string;
  why?: string;
  missing: number;
}

interface Table {
  rows: number;
  encoding: string;
  delimiter?: string;
  columns: TableColumn[];
  left_out: { lines: { line: number; why: string }[] };
  warnings: string[];
}

interface Device {
  name: string;
  model: string;
  memory: { limit: number; in_use: number; cached: number };
  versions: Record<string, string>;
  jobs_in_flight: number;
  jobs_queued: number;
  plans: number;
}

/** A request for the workbench to edit and run. */
interface Task {
  title: string;
  summary: string;
  /** Percent-encoded, and relative to the server's root. */
  path: string;
  text: string;
  op?: Op;
  model?: Model;
}

/** JSON as it was typed: see json.js. */
type Json = null | boolean | string | import("./json.js").Numeral | Json[] | JsonObject;
interface JsonObject extends Map<string, Json> {}

type Child = Node | string | false | null | undefined;
