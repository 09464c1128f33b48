import assert from "node:assert/strict";
import test from "node:test";

import { slug } from "../slug.mjs";

test("two words", () => assert.equal(slug("Quiet Fan"), "quiet-fan"));

test("many spaces", () => assert.equal(slug(" A quiet  fan "), "a-quiet-fan"));
