import type { Type } from 'js-yaml';

// js-yaml exports these, but its published declarations leave them out.
declare module 'js-yaml' {
  export const types: { readonly merge: Type };
}
