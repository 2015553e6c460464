// The task: keep a greenhouse at a good temperature for a day, in steps of a quarter of an hour.

const STEPS_A_DAY = 96;
const [HEAT, WAIT, VENT] = [0, 1, 2];
const [SHUT, OPEN] = [0, 1];

/** What the `Environment` messages of both greenhouses share. */
const common = {
  features: [{ name: "inside" }, { name: "outside" }, { name: "sun", low: 0, high: 1 }],
  signals: [
    { name: "stress", about: "degrees below 15 or above 27" },
    { name: "fuel", about: "1 while the heater burns at full power" },
    { name: "profit", about: "the plants' growth, less the cost of fuel", score_only: true },
  ],
  horizon: STEPS_A_DAY,
  max_batch: 1024,
  shapings: [{ name: "no_stress", expression: "-stress" }],
};

/** One episode. It starts at a random time of day, and the seed fixes its weather. */
class Greenhouse {
  /** The message that `Describe` sends. */
  static environment = {
    ...common,
    name: "greenhouse",
    about: "Heat and vent a greenhouse through a day of random weather.",
    actions: ["heat", "wait", "vent"],
    experts: [{ name: "grower", about: "heats below 19 degrees, vents above 23", score: "profit" }],
  };

  signals = { stress: 0, fuel: 0, profit: 0 };

  constructor(seed) {
    this.random = splitMix64(seed);
    this.clock = Math.floor(STEPS_A_DAY * this.random());
    this.season = 4 + 8 * this.random();
    this.clearness = 0.6 + 0.4 * this.random();
    this.inside = 18 + 6 * this.random();
  }

  /** 1 at noon, and -1 at midnight. */
  get daylight() {
    return -Math.cos((2 * Math.PI * this.clock) / STEPS_A_DAY);
  }

  get sun() {
    return this.clearness * Math.max(this.daylight, 0);
  }

  get outside() {
    return this.season + 5 * this.daylight;
  }

  get features() {
    return [this.inside, this.outside, this.sun];
  }

  get advice() {
    return this.inside < 19 ? HEAT : this.inside > 23 ? VENT : WAIT;
  }

  /** Takes an action, and says whether the task has ended. This one runs until the horizon. */
  step(action) {
    return this.advance(action === HEAT ? 1 : 0, action === VENT);
  }

  advance(fuel, venting) {
    const leak = venting ? 0.25 : 0.08;
    const draught = this.random() - 0.5;
    this.inside += leak * (this.outside - this.inside) + 2.5 * this.sun + 2 * fuel + draught;
    this.clock += 1;

    const stress = Math.max(15 - this.inside, this.inside - 27, 0);
    const growth = Math.exp(-(((this.inside - 21) / 7) ** 2));
    this.signals = { stress, fuel, profit: growth - 0.1 * fuel };
    return false;
  }
}

/** The same house, with a heater that can be turned down. An action is [power, window]. */
class DialGreenhouse extends Greenhouse {
  static environment = {
    ...common,
    name: "greenhouse-dial",
    about: "Set a greenhouse's heater to any power, and open or shut its window.",
    action_parts: [
      { name: "power", kind: "REAL", low: 0, high: 1 },
      { name: "window", kind: "CHOICE", choices: ["shut", "open"] },
    ],
    experts: [{ name: "grower", about: "heats towards 21 degrees, vents above 23", score: "profit" }],
  };

  get advice() {
    const power = Math.min(Math.max((21 - this.inside) / 3, 0), 1);
    return [power, this.inside > 23 ? OPEN : SHUT];
  }

  step([power, window]) {
    return this.advance(power, window === OPEN);
  }
}

/** What server.js hosts. */
export const tasks = [Greenhouse, DialGreenhouse];

/** Numbers in [0, 1) from a 64-bit seed, since `Math.random` takes none. */
function splitMix64(seed) {
  const wrap = (number) => BigInt.asUintN(64, number);
  // A sampling policy draws from this generator at the plain seed. The weather needs other draws.
  let state = seed ^ 0x5bd1e9955bd1e995n;
  return () => {
    let z = (state = wrap(state + 0x9e3779b97f4a7c15n));
    z = wrap((z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
    z = wrap((z ^ (z >> 27n)) * 0x94d049bb133111ebn);
    return Number((z ^ (z >> 31n)) >> 11n) / 2 ** 53;
  };
}
