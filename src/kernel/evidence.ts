import type { Problem } from './reporter.js';

// The one rule for destroying anything. docs/safety.md explains it.

/** Each check that fails gives its problem. */
export interface Evidence {
  /** Somebody has said that it is over, such as a cloud that calls a machine terminated. Mere absence is not. */
  readonly isPositive?: boolean;
  /** The source does not show what else it should. */
  readonly blindness?: Problem | undefined;
  /** Something shows life. */
  readonly life?: Problem | undefined;
  /** How much longer the absence must last. */
  readonly remainingMs: number;
  /** Too many have gone already. */
  readonly limit?: Problem | undefined;
}

export type Ruling =
  | { readonly kind: 'destroy' }
  | { readonly kind: 'wait'; readonly remainingMs: number }
  | { readonly kind: 'hold'; readonly hold: Problem };

export function judge({ isPositive, blindness, life, remainingMs, limit }: Evidence): Ruling {
  if (isPositive) return { kind: 'destroy' };
  const doubt = blindness ?? life;
  if (doubt) return { kind: 'hold', hold: doubt };
  if (remainingMs > 0) return { kind: 'wait', remainingMs };
  return limit ? { kind: 'hold', hold: limit } : { kind: 'destroy' };
}
