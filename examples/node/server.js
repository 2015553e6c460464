// `Describe` and `Play` of simulator.proto, for the task in greenhouse.js.
//
//   node server.js [--host 127.0.0.1] [--port 50052] [--proto simulator.proto]

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";
import { environment, Greenhouse } from "./greenhouse.js";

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

// Arrays. Typed arrays have the machine's byte order: little-endian on x86 and ARM, as on the wire.

const TYPES = {
  FLOAT64: Float64Array,
  INT64: BigInt64Array,
  INT32: Int32Array,
  UINT64: BigUint64Array,
  UINT8: Uint8Array,
};

/** An `Array` message from a list of numbers, or from a list of rows. */
function pack(dtype, rows) {
  const shape = Array.isArray(rows[0]) ? [rows.length, rows[0].length] : [rows.length];
  return { dtype, shape, data: Buffer.from(TYPES[dtype].from(rows.flat()).buffer) };
}

/** The numbers of an `Array` message with one axis. */
function unpack(array, name, dtypes) {
  const { dtype, shape, data } = array ?? {};
  if (!dtypes.includes(dtype)) {
    refuse(INVALID_ARGUMENT, `${name} holds ${dtype}. Send ${dtypes.join(" or ")}.`);
  }
  const size = shape[0] * TYPES[dtype].BYTES_PER_ELEMENT;
  if (shape.length !== 1 || !size || data.length !== size) {
    refuse(INVALID_ARGUMENT, `${name} has ${data.length} bytes for shape [${shape}]. Send a list.`);
  }
  return Array.from(new TYPES[dtype](Uint8Array.from(data).buffer));
}

// Episodes

/** The episodes of one reset. They step together, and each leaves once it has ended. */
class Batch {
  constructor(request) {
    const names = (things) => things.map((thing) => thing.name);
    const columns = ["features", ...names(environment.signals)];
    requireKnown("environment", request.environment, [environment.name]);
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
    this.running = seeds.map((seed) => new Greenhouse(seed));
  }

  step(array) {
    const actions = unpack(array, "actions", ["INT32", "INT64", "UINT64", "UINT8"]).map(Number);
    const [rows, last] = [this.running.length, environment.actions.length - 1];
    if (actions.length !== rows || actions.some((action) => action < 0 || action > last)) {
      refuse(INVALID_ARGUMENT, `Send an action from 0 to ${last} for each of ${rows} episodes.`);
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
      columns[name] = pack(name === "advice" ? "INT32" : "FLOAT64", rows);
    }
    this.running = this.running.filter((_, row) => endings[row] === RUNNING);
    return { columns, endings: pack("UINT8", endings) };
  }
}

// The two calls. gRPC itself answers `Rollout` with UNIMPLEMENTED.

function Describe({ request }, reply) {
  try {
    requireKnown("environment", request.environment || environment.name, [environment.name]);
    reply(null, { protocol_version: 1, environments: [environment] });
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
  console.log(`Serving ${environment.name} on ${host}:${port}`);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));
