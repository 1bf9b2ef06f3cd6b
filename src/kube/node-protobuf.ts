import { NODES } from './api.js';
import type { Message } from './protobuf.js';
import type { NodeCondition, StoredNode, Taint } from './node.js';
import { timestamp } from './stored.js';

// The field numbers are those of k8s.io/api and apimachinery's generated.proto, and never change.

type Metadata = StoredNode['metadata'];

/** Formatting is slow, and a Node's conditions mostly share their time. */
let lastTime = { seconds: -1, text: '' };

function readTime(time: Message): string {
  const seconds = time.next() && time.field === 1 ? time.integer : 0;
  if (seconds !== lastTime.seconds) lastTime = { seconds, text: timestamp(new Date(seconds * 1000)) };
  return lastTime.text;
}

function readMetadata(message: Message): Metadata {
  const metadata: Metadata = { name: '', uid: '', resourceVersion: '' };
  while (message.next()) {
    if (message.field === 1) metadata.name = message.text();
    else if (message.field === 5) metadata.uid = message.text();
    else if (message.field === 6) metadata.resourceVersion = message.text();
    else if (message.field === 8) metadata.creationTimestamp = readTime(message.message());
    else if (message.field === 9) metadata.deletionTimestamp = readTime(message.message());
    else if (message.field === 11 || message.field === 12) {
      const { key, value } = message.texts(['key', 'value']);
      (metadata[message.field === 11 ? 'labels' : 'annotations'] ??= {})[key] = value;
    }
  }
  return metadata;
}

function readTaint(message: Message): Taint {
  const { value, ...rest } = message.texts(['key', 'value', 'effect']);
  const taint: Taint = value === '' ? rest : { ...rest, value };
  for (const inner = message.message(); inner.next();)
    if (inner.field === 4) taint.timeAdded = readTime(inner.message());
  return taint;
}

function readCondition(message: Message): NodeCondition {
  const condition: NodeCondition = { type: '', status: '' };
  while (message.next()) {
    if (message.field === 1) condition.type = message.text();
    else if (message.field === 2) condition.status = message.text();
    else if (message.field === 3 && message.integer > 0)
      condition.lastHeartbeatTime = readTime(message.message());
    else if (message.field === 5 && message.integer > 0) condition.reason = message.text();
  }
  return condition;
}

function readSpec(message: Message): StoredNode['spec'] {
  const spec: StoredNode['spec'] = {};
  while (message.next()) {
    if (message.field === 3 && message.integer > 0) spec.providerID = message.text();
    else if (message.field === 4 && message.integer !== 0) spec.unschedulable = true;
    else if (message.field === 5) (spec.taints ??= []).push(readTaint(message));
    else if (message.field === 7) (spec.podCIDRs ??= []).push(message.text());
  }
  return spec;
}

function readStatus(message: Message): StoredNode['status'] {
  const status: StoredNode['status'] = {};
  while (message.next()) {
    if (message.field === 4) (status.conditions ??= []).push(readCondition(message.message()));
    else if (message.field === 5) (status.addresses ??= []).push(message.texts(['type', 'address']));
  }
  return status;
}

/** For the answer to a get or a patch. */
export function readNode(message: Message): StoredNode {
  const node: Partial<StoredNode> = {};
  while (message.next()) {
    if (message.field === 1) node.metadata = readMetadata(message.message());
    else if (message.field === 2) node.spec = readSpec(message.message());
    else if (message.field === 3) node.status = readStatus(message.message());
  }
  return node as StoredNode;
}

/**
 * A page of Nodes, with only the fields that the controllers read. Most of a Node is images and managedFields,
 * which cost much to write and to parse as JSON.
 */
export function readNodeList(message: Message): { items: StoredNode[]; metadata: object } {
  const list = { items: [] as StoredNode[], metadata: {} };
  while (message.next()) {
    if (message.field === 1) list.metadata = message.texts(['selfLink', 'resourceVersion', 'continue']);
    else if (message.field === 2) list.items.push(readNode(message.message()));
  }
  return list;
}

/** For a watch of Nodes that reads only those fields. */
export const SMALL_NODES = { resource: NODES, readProtobuf: readNodeList };
