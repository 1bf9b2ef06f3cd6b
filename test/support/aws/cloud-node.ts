import type { CloudNode } from '../../../src/index.js';

export const cloudNode = (name: string, providerID = '', labels = {}): CloudNode => ({
  name,
  uid: `uid-${name}`,
  providerID,
  labels,
  annotations: {},
  addresses: [],
});
