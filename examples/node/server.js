// `Describe` and `Play` of simulator.proto, for the tasks in greenhouse.js.
//
//   node server.js [--host 127.0.0.1] [--port 50052] [--proto simulator.proto]

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";
import { tasks } from "./greenhouse.js";

const { NOT_FOUND, INVALID_ARGUMENT, FAILED_PRECONDITION, RESOURCE_EXHAUSTED } = grpc.status;
const [RUNNING, TERMINATED, TRUNCATED] = [0, 1, 2];

function refuse(code, message) {
  throw Object.assign(new Error(message), { code });
}

function requireKnown(kind, name, known) {
  if (!known.includes(name)) {
    const choices = known.join(", ") || "none";
    refuse(NOT_FOUND, `Unknown ${kind} '${name.slice(0, 100)}'. Choose from: ${choices}.`);
  }
}

const names = (things) => things.map((thing) => thing.name);
const environments = tasks.map((task) => task.environment);

function findTask(name) {
  requireKnown("environment", name, names(environments));
  return tasks.find((task) => task.environment.name === name);
}

// Arrays. Typed arrays have the machine's byte order: little-endian on x86 and ARM, as on the wire.

const TYPES = {
  FLOAT64: Float64Array,
  FLOAT32: Float32Array,
  INT64: BigInt64Array,
  INT32: Int32Array,
  UINT64: BigUint64Array,
  UINT8: Uint8Array,
};
const INTEGERS = ["INT32", "INT64", "UINT64", "UINT8"];

/** An `Array` message from a list of numbers, or from a list of rows. */
function pack(dtype, rows) {
  const shape = Array.isArray(rows[0]) ? [rows.length, rows[0].length] : [rows.length];
  return { dtype, shape, data: Buffer.from(TYPES[dtype].from(rows.flat()).buffer) };
}

/** The numbers of an `Array` message as one list. Its shape is [n, ...rowShape]. */
function unpack(array, name, dtypes, rowShape = []) {
  const { dtype, shape, data } = array ?? {};
  if (!dtypes.includes(dtype)) {
    refuse(INVALID_ARGUMENT, `${name} holds ${dtype}. Send ${dtypes.join(" or ")}.`);
  }
  const size = shape.reduce((a, b) => a * b, TYPES[dtype].BYTES_PER_ELEMENT);
  if (`${shape}` !== `${[shape[0] || 1, ...rowShape]}` || data.length !== size) {
    const found = `${data.length} bytes for shape [${shape}]`;
    refuse(INVALID_ARGUMENT, `${name} has ${found}. Send the shape [${["n", ...rowShape]}].`);
  }
  return Array.from(new TYPES[dtype](Uint8Array.from(data).buffer));
}

// Actions

/** For each episode: the index of its choice, or else a list with a number for each part. */
function readActions(array, { actions, action_parts: parts }) {
  if (!parts) {
    const indices = unpack(array, "actions", INTEGERS).map(Number);
    indices.forEach((index) => requireAllowed(index, { name: "action", choices: actions }));
    return indices;
  }
  const codes = unpack(array, "actions", Object.keys(TYPES), [parts.length]).map(Number);
  codes.forEach((code, at) => requireAllowed(code, parts[at % parts.length]));
  return Array.from({ length: array.shape[0] }, (_, row) =>
    codes.slice(row * parts.length, (row + 1) * parts.length),
  );
}

function requireAllowed(code, { name, kind, choices, low = -Infinity, high = Infinity }) {
  if (choices) [low, high] = [0, choices.length - 1];
  const isOfKind = kind === "REAL" ? Number.isFinite : Number.isInteger;
  if (!(isOfKind(code) && low <= code && code <= high)) {
    const wanted = kind === "REAL" ? "a number" : "a whole number";
    refuse(INVALID_ARGUMENT, `${name} is ${code}. Send ${wanted} from ${low} to ${high}.`);
  }
}

// Episodes

/** The episodes of one reset. They step together, and each leaves once it has ended. */
class Batch {
  constructor(request) {
    const Task = findTask(request.environment);
    const environment = (this.environment = Task.environment);
    const columns = ["features", ...names(environment.signals)];
    Object.keys(request.options).forEach((key) => requireKnown("option", key, []));
    if (request.expert) {
      requireKnown("expert", request.expert, names(environment.experts));
      columns.push("advice");
    }
    request.columns.forEach((name) => requireKnown("column", name, columns));
    const seeds = unpack(request.seeds, "seeds", ["UINT64"]);
    if (seeds.length > environment.max_batch) {
      refuse(RESOURCE_EXHAUSTED, `Too many seeds. Send at most ${environment.max_batch}.`);
    }

    this.columns = new Set(request.columns);
    this.stepsLeft = Math.min(request.horizon || Infinity, environment.horizon);
    this.running = seeds.map((seed) => new Task(seed));
  }

  step(array) {
    const actions = readActions(array, this.environment);
    if (actions.length !== this.running.length) {
      refuse(INVALID_ARGUMENT, `Send one action for each of ${this.running.length} episodes.`);
    }
    this.stepsLeft -= 1;
    const otherwise = this.stepsLeft ? RUNNING : TRUNCATED;
    return this.report(
      this.running.map((episode, row) => (episode.step(actions[row]) ? TERMINATED : otherwise)),
    );
  }

  /** A `PlayReply`. */
  report(endings = this.running.map(() => RUNNING)) {
    const columns = {};
    for (const name of this.columns) {
      const rows = this.running.map((episode) => episode.signals[name] ?? episode[name]);
      const isIndex = name === "advice" && !this.environment.action_parts;
      columns[name] = pack(isIndex ? "INT32" : "FLOAT64", rows);
    }
    this.running = this.running.filter((_, row) => endings[row] === RUNNING);
    return { columns, endings: pack("UINT8", endings) };
  }
}

// The two calls. gRPC itself answers `Rollout` with UNIMPLEMENTED.

function Describe({ request }, reply) {
  try {
    const asked = request.environment ? [findTask(request.environment).environment] : environments;
    const usable = asked.filter((environment) => request.revision || !environment.action_parts);
    if (!usable.length) {
      refuse(INVALID_ARGUMENT, "This client is too old for actions with parts. Upgrade shail.");
    }
    reply(null, { protocol_version: 1, revision: 1, environments: usable });
  } catch (error) {
    reply(error);
  }
}

function Play(stream) {
  let batch;
  const answer = ({ reset, actions }) => {
    if (reset) return (batch = new Batch(reset)).report();
    if (!actions) refuse(INVALID_ARGUMENT, "The request is empty. Send a reset or actions.");
    if (!batch?.running.length) refuse(FAILED_PRECONDITION, "No episode is running. Reset first.");
    return batch.step(actions);
  };
  stream.on("data", (request) => {
    try {
      stream.write(answer(request));
    } catch (error) {
      stream.pause().emit("error", error); // This ends the call, with the error as its status.
    }
  });
  stream.on("end", () => stream.end());
}

// The server

const proto = fileURLToPath(new URL("../../proto/shail_protocol/simulator.proto", import.meta.url));
const { values: flags } = parseArgs({
  options: {
    host: { type: "string", default: "127.0.0.1" },
    port: { type: "string", default: "50052" },
    proto: { type: "string", default: proto },
  },
});
const messages = protoLoader.loadSync(flags.proto, { keepCase: true, enums: String, defaults: true });
const server = new grpc.Server();
server.addService(messages["shail.v1.Simulator"], { Describe, Play });

const host = flags.host.includes(":") ? `[${flags.host}]` : flags.host;
server.bindAsync(`${host}:${flags.port}`, grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) {
    console.error(`Cannot listen on ${host}:${flags.port}. Choose another --port. ${error.message}`);
    process.exit(1);
  }
  console.log(`Serving ${names(environments).join(", ")} on ${host}:${port}`);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));
