// Prints the paths at which the object on standard input breaks Gateway API's schema.
import { readFileSync } from "node:fs";

const object = JSON.parse(readFileSync(0, "utf8"));
const schemas = `${process.argv[2]}/@kubernetes-models/gateway-api/_schemas`;
const { validate } = await import(`${schemas}/IoK8sSigsGatewayApiApisV1${object.kind}.js`);

// The validator passes over a key that it does not know, so note which ones it reads.
const unread = new Set();
const watched = (value, path) => {
  if (typeof value !== "object") return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, part] of Object.entries(value)) {
    unread.add(`${path}/${key}`);
    copy[key] = watched(part, `${path}/${key}`);
  }
  const get = (target, key) => (unread.delete(`${path}/${String(key)}`), target[key]);
  return new Proxy(copy, { get });
};

validate({ ...object, spec: watched(object.spec, "/spec") });
const broken = (validate.errors ?? []).map((error) => error.instancePath);
console.log(JSON.stringify([...new Set(broken), ...unread]));
