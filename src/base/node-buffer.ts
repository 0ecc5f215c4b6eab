/** `Buffer`, for the declarations that `slotmesh/web` leads to. A page's project may have no types of Node.js. */
export type NodeBuffer = typeof globalThis extends { Buffer: { isBuffer(value: unknown): value is infer Instance } }
  ? Instance
  : Uint8Array;
