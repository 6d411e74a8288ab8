import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import Ajv from "ajv/dist/2020.js";
import { freePort, ladder, startBoard } from "./support/redis.js";
import { TOP, eventually } from "./support/server.js";

const ADMIN_TOKEN = "an-admin-token-that-is-long-enough-to-pass";
const SEGMENTS = { game: "demo", mode: "finals", season: "current", player: "p120" };
const BODIES = { setShed: { level: null } };

/** No field may go undescribed, though a client must allow for new ones. */
const closed = (key, value) => (value?.properties ? { ...value, additionalProperties: false } : value);

test("each listener answers as its /openapi.json says", async (t) => {
  const admin = `127.0.0.1:${await freePort()}`;
  const { origin } = await startBoard(t, {
    scores: { ...ladder(150), p2: 1480, p1: "inf" },
    names: { p120: '{"name":"Kite","team":"Blue"}' },
    board: 'ties = "shared"',
    settings: `admin_listen = "${admin}"\nadmin_token = "${ADMIN_TOKEN}"`,
  });
  await eventually("the board is full", async () => (await (await fetch(origin + TOP)).json()).entries?.length === 100);
  const manual = readFileSync(new URL("../../docs/http-api.md", import.meta.url), "utf8");

  for (const site of [origin, `http://${admin}`]) {
    const { paths, components } = JSON.parse(await (await fetch(`${site}/openapi.json`)).text(), closed);
    const ajv = new Ajv({ strict: false, validateFormats: false });
    assert.equal(
      Object.keys(paths).some((path) => path.startsWith("/admin")),
      site !== origin,
    );

    for (const [path, method, operation] of Object.entries(paths).flatMap(([key, item]) =>
      Object.entries(item).map((entry) => [key, ...entry]),
    )) {
      assert.ok(manual.includes(`${path.split("/").at(-1)}\``), `the manual lacks ${path}`);
      const check = async (query, status) => {
        const response = await fetch(`${site}${path.replace(/\{(\w+)\}/g, (_, name) => SEGMENTS[name])}?${query}`, {
          method: method.toUpperCase(),
          headers: { authorization: `Bearer ${ADMIN_TOKEN}` },
          body: operation.requestBody && JSON.stringify(BODIES[operation.operationId]),
        });
        const [[type, { schema }]] = Object.entries(
          (operation.responses[status] ?? operation.responses.default).content,
        );
        assert.deepEqual(
          [response.status, response.headers.get("content-type").split(";")[0]],
          [status, type],
          response.url,
        );
        if (!type.endsWith("json")) return response.body.cancel();
        assert.ok(
          ajv.validate({ ...schema, components }, await response.json()),
          `${response.url}: ${ajv.errorsText()}`,
        );
      };
      await check("", 200);
      for (const { name, schema } of operation.parameters.filter((parameter) => "default" in parameter.schema)) {
        for (const value of schema.enum ?? [schema.minimum, schema.maximum]) await check(`${name}=${value}`, 200);
        for (const value of schema.enum ? ["neither"] : [schema.minimum - 1, schema.maximum + 1])
          await check(`${name}=${value}`, 400);
      }
    }
  }
});
