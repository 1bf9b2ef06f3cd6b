import type { Cache } from '../../kube/informer.js';
import {
  hasTaint,
  isNodeReady,
  type NodeCondition,
  type StoredNode,
  UNINITIALIZED_TAINT,
} from '../../kube/node.js';
import type { CloudNode, Instances, Route } from '../../contract/cloud.js';
import { canonicalRange } from '../../contract/source-ranges.js';
import { isSameJson } from '../../util/same-json.js';
import { isOptedOut, toCloudNode } from '../instances/cloud-node.js';
import { canonicalAddress } from './ranges.js';
import { isSameTarget, names } from './target.js';

export const CONDITION = 'NetworkUnavailable';

export interface RoutedNode extends CloudNode {
  /** What the cloud is given. */
  readonly cloudNode: CloudNode;
  readonly createdAt: string;
  readonly version: string;
  readonly typedCidrs: readonly string[];
  /** Canonical. */
  readonly cidrs: readonly string[];
  /** The node controller has yet to give it its providerID and addresses. */
  readonly isInitializing: boolean;
  readonly isReady: boolean;
  readonly condition: Pick<NodeCondition, 'status' | 'reason'> | undefined;
}

export interface NodeListener {
  /** One of the two is undefined when a Node comes or goes. */
  nodeChanged(old: RoutedNode | undefined, node: RoutedNode | undefined): void;
}

/** All spellings of a providerID end alike. */
const lastPartOf = (providerID: string): string =>
  providerID.slice(providerID.lastIndexOf('/') + 1).toLowerCase();

function keysOf({ cidrs, providerID, addresses }: RoutedNode): Set<string> {
  const ips = addresses.map(({ address }) => canonicalAddress(address));
  return new Set([...cidrs, ...ips, ...(providerID ? [lastPartOf(providerID)] : [])]);
}

/** The Nodes by name, by pod range and by what a route can point at. An event costs the same in any cluster. */
export class NodeCache implements Cache<StoredNode> {
  private readonly nodes = new Map<string, RoutedNode>();
  /** From ranges, addresses and the ends of providerIDs to names. A look-up checks what it finds. */
  private readonly index = new Map<string, string[]>();
  /** By name, the version of a write of ours that the watch has yet to show. */
  private readonly awaited = new Map<string, number>();
  private listener: NodeListener | undefined;

  constructor(private readonly instances: Instances | undefined) {}

  subscribe(listener: NodeListener): void {
    this.listener = listener;
    for (const node of this.nodes.values()) listener.nodeChanged(undefined, node);
  }

  get(name: string): RoutedNode | undefined {
    return this.nodes.get(name);
  }

  all(): RoutedNode[] {
    return [...this.nodes.values()];
  }

  withRange(cidr: string): RoutedNode[] {
    return this.find(cidr).filter(({ cidrs }) => cidrs.includes(cidr));
  }

  at(route: Route): RoutedNode[] {
    const { providerID, nodeName, address } = route;
    if (!providerID && nodeName) return [this.nodes.get(nodeName) ?? []].flat();
    const key = providerID ? lastPartOf(providerID) : canonicalAddress(address ?? '');
    return this.find(key).filter((node) => names(route, node));
  }

  /** Shows our own write at once, so that it is not made again while the watch lags. */
  wroteCondition({ name, uid }: RoutedNode, condition: RoutedNode['condition'], version: string): void {
    const node = this.nodes.get(name);
    if (node?.uid !== uid || Number(node.version) > Number(version)) return;
    this.nodes.set(name, { ...node, condition });
    if (node.version !== version) this.awaited.set(name, Number(version));
  }

  willList(): void {
    this.awaited.clear();
  }

  put(name: string, stored: StoredNode): void {
    const old = this.nodes.get(name);
    if (old && old.uid !== stored.metadata.uid) {
      this.remove(name);
      return this.put(name, stored);
    }
    const node = this.view(stored, old);
    this.nodes.set(name, node);
    if (old && isSameTarget(old, node) && old.cidrs === node.cidrs) {
      if (differs(old, node)) this.listener?.nodeChanged(old, node);
      return;
    }
    if (old) this.unindex(old);
    for (const key of keysOf(node)) this.index.set(key, [...(this.index.get(key) ?? []), name]);
    this.listener?.nodeChanged(old, node);
  }

  remove(name: string): void {
    const old = this.nodes.get(name);
    if (!old) return;
    this.nodes.delete(name);
    this.awaited.delete(name);
    this.unindex(old);
    this.listener?.nodeChanged(old, undefined);
  }

  retainOnly(kept: ReadonlySet<string>): void {
    for (const name of this.nodes.keys()) if (!kept.has(name)) this.remove(name);
  }

  private view(stored: StoredNode, old: RoutedNode | undefined): RoutedNode {
    const { metadata, spec, status } = stored;
    const cloudNode = toCloudNode(stored, this.instances?.nodeAnnotations);
    const { name, uid, providerID, labels, annotations, addresses } = cloudNode;
    const typedCidrs = spec?.podCIDRs ?? [];
    const isBehind = Number(metadata.resourceVersion) < (this.awaited.get(name) ?? 0);
    if (!isBehind) this.awaited.delete(name);
    const found = status?.conditions?.find(({ type }) => type === CONDITION);
    return {
      name,
      uid,
      providerID,
      labels,
      annotations,
      addresses,
      cloudNode,
      createdAt: metadata.creationTimestamp ?? '',
      version: metadata.resourceVersion,
      typedCidrs,
      cidrs:
        old && isSameJson(old.typedCidrs, typedCidrs)
          ? old.cidrs
          : typedCidrs.flatMap((typed) => canonicalRange(typed.trim()) ?? []),
      isInitializing: this.instances !== undefined && hasTaint(stored, UNINITIALIZED_TAINT),
      isReady: isNodeReady(stored),
      condition: isBehind ? old?.condition : found && { status: found.status, reason: found.reason },
    };
  }

  private find(key: string): RoutedNode[] {
    return this.index.get(key)?.flatMap((name) => this.nodes.get(name) ?? []) ?? [];
  }

  private unindex(node: RoutedNode): void {
    for (const key of keysOf(node)) {
      const others = this.index.get(key)?.filter((name) => name !== node.name) ?? [];
      if (others.length > 0) this.index.set(key, others);
      else this.index.delete(key);
    }
  }
}

function differs(old: RoutedNode, node: RoutedNode): boolean {
  return (
    old.isInitializing !== node.isInitializing ||
    old.isReady !== node.isReady ||
    old.condition?.status !== node.condition?.status ||
    isOptedOut(old) !== isOptedOut(node)
  );
}
