// What the page reads of the daemon's replies. proto/openapi.json has them in full.

type Texts = Record<string, string>;
type Members = Record<string, unknown>;
type Bound = "exact" | "upper";

interface Page<Item> {
  items: Item[];
  next: string | null;
}

interface JobRequest extends Members {
  asm?: string;
  hex?: string;
  instruction?: string;
  object?: string;
  symbol?: string;
  args?: Members[];
  name?: string;
  labels?: Texts;
  mode?: string;
  registers?: Record<string, number | string>;
  init?: string;
  counters?: string[];
  on?: Texts;
}

interface Job {
  id: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  name: string | null;
  batch?: string;
  submitter?: string;
  submitted_at: string;
  ended_at?: string;
  labels: Texts;
  job: JobRequest;
  result?: Result;
  error?: JobError;
}

interface JobError {
  code: string;
  detail: string;
  line?: number;
  symbol?: string;
  offset?: number;
  instruction?: string;
  address?: string;
}

interface Result {
  host: Host;
  cpu: number | null;
  clock: string;
  stable: boolean;
  unstable?: string;
  measurements: Measurement[];
  nanoseconds?: number | null;
  validation: Record<string, number | null>;
  unavailable?: Texts;
  code?: Code;
  form?: { text: string };
  note?: string;
  latency?: { bound?: Bound; why?: string; pairs: LatencyPair[] };
  inverse_throughput?: { bound: Bound; why?: string };
  returned?: Texts;
  buffers?: { index: number; digest: string }[];
  counts?: Counts;
  decode?: Decode;
  start?: Members;
  method?: Members;
  summary?: Members;
}

interface Measurement {
  key: string;
  per_snippet: number | null;
  per_instruction: number | null;
  low: number | null;
  high: number | null;
  samples: number;
}

interface Code {
  hex: string;
  instructions: { offset: number; text: string; target?: string }[];
}

interface LatencyPair {
  from: string;
  to: string;
  kind: string;
  cycles: number | null;
  bound?: Bound;
  why?: string;
  stable?: boolean;
  error?: JobError;
}

interface Pace {
  ns_per_instruction: number | null;
  low: number | null;
  high: number | null;
  mips: number | null;
}

interface Decode {
  decoding: Pace;
  execution: Pace;
  combined: Pace;
}

interface CountTotals {
  total: number;
  active_lanes: number;
  available_lanes: number;
}

interface Counts extends CountTotals {
  functions: (CountTotals & { symbol: string; demangled?: string })[];
  blocks: { block: number; symbol: string; offset: number; instructions: number; count: number }[];
  instructions: CountedInstruction[];
}

interface CountedInstruction {
  symbol: string;
  offset: number;
  block: number;
  text: string;
  count: number;
  active_lanes: number | null;
  available_lanes: number | null;
}

interface Host extends Members {
  hostname: string | null;
  cpu_model: string | null;
}

interface Machine {
  host: Host;
  clock: string;
  unavailable: { pmu?: string };
  queue: { queued: number; running: number; limit: number };
  checks: { name: string; state: string; detail: string; cure: string | null }[];
  workers: { cpu: number; clock: string; core_type: string | null; noise: Noise | null }[];
}

interface Fleet {
  broker: { url: string; connected: boolean; detail?: string } | null;
  items: {
    hostname: string;
    cpu_model: string;
    clock: string | null;
    cpus: number[];
    version: string;
    alive: boolean;
    self: boolean;
  }[];
}

interface Batch {
  id: string;
  state: "queued" | "running" | "done";
  total: number;
  done: number;
  failed: number;
  cancelled: number;
}

interface Noise {
  runs: number;
  stable_runs: number;
  spread: number;
  dropped: number;
  switches_per_second: number | null;
  age_seconds: number;
}

interface Series {
  mode: string;
  key: string;
  inputs: string | null;
  cpu_model: string | null;
  core_type: string | null;
  clock: string | null;
  summary: { count: number; min: number; mean: number; median: number; max: number };
  points: Point[];
  change_points: ChangePoint[];
  host_changes: { index: number; field: string; from: string | null; to: string | null }[];
}

interface Point {
  job: string;
  ended_at: string;
  label?: string;
  value: number;
  low: number | null;
  high: number | null;
  stable: boolean;
}

interface ChangePoint {
  index: number;
  before: number;
  after: number;
  ratio: number | null;
  verdict?: "slower" | "faster";
  code_changed: boolean;
}

interface Comparison {
  id?: string;
  state: "queued" | "running" | "done" | "cancelled";
  label: string;
  base: string;
  head: string;
  passed: boolean;
  detail?: string;
  total: number;
  done: number;
  verdicts: Record<string, number>;
  items: ComparisonItem[];
}

interface ComparisonItem {
  name: string;
  mode: string;
  key: string | null;
  verdict: string;
  ratio: number | null;
  low: number | null;
  high: number | null;
  threshold: number;
  runs: number;
  detail?: string;
  base: ComparisonSide | null;
  head: ComparisonSide | null;
  changes: { output: string; base: unknown; head: unknown }[];
}

interface ComparisonSide {
  job: string;
  value: number | null;
  stable: boolean;
  cpu_model: string | null;
}

interface TableValue {
  value: number;
  low: number;
  high: number;
  bound: Bound;
  why?: string;
  stable: boolean;
  job: string;
}

interface TableRow {
  form: string;
  extension: string;
  isa_set: string;
  class: string;
  host: string | null;
  cpu_model: string | null;
  latency: TableValue | null;
  inverse_throughput: TableValue | null;
  uops: TableValue | null;
  unavailable: Texts;
  error?: JobError;
}

// chart.min.js is a classic script, which defines this.
declare const Chart: typeof import("chart.js").Chart;
