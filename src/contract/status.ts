interface Ingress {
  hostname?: string;
  ports?: { port: number; protocol: 'TCP' | 'UDP' | 'SCTP'; error?: string }[];
}

/**
 * What ensure returns, typed more strictly than client-node has it. Name it as the return type, and a
 * misspelt ipMode, a mode without an ip, or an entry without an address does not compile.
 */
export interface LoadBalancerStatus {
  ingress?: (Ingress &
    ({ ip: string; ipMode?: 'VIP' | 'Proxy' } | { hostname: string; ip?: never; ipMode?: never }))[];
}
