import type { Service } from '../../../index.js';
import { isReservedKey, type Tags } from '../stored/tags.js';
import { isValidTag, MAX_EXTRA_TAGS, PREFIX } from './annotations.js';

// How cloud-provider-aws reads text that this provider reads more freely.

/** It knows each name in one letter case only. */
export function goText({ metadata }: Service, name: string): string {
  return metadata.annotations?.[PREFIX + name] ?? '';
}

/** Only commas separate, spaces beside an equals sign count, and a second equals sign ends the value. */
export function goMap(text: string): Record<string, string> {
  const pairs = text.split(',').map((item) => item.trim().split('='));
  return Object.fromEntries(pairs.flatMap(([key, value = '']) => (key ? [[key, value]] : [])));
}

/** Without those that AWS would refuse, since our own tags go in the same request. */
export function goTags(text: string): Tags {
  const pairs = Object.entries(goMap(text)).filter((pair) => isValidTag(pair) && !isReservedKey(pair[0]));
  return Object.fromEntries(pairs.slice(0, MAX_EXTRA_TAGS));
}

/** The numbers of the ports that get TLS, given a certificate. Spaces and letter case count. */
export function goTlsPorts(service: Service): number[] {
  const text = goText(service, 'ssl-ports');
  const chosen = text.split(',').map((item) => (/^[+-]?\d+$/.test(item) ? Number(item) : item));
  return (service.spec.ports ?? [])
    .filter(
      ({ port, name = '' }) => ['', '*'].includes(text) || chosen.includes(port) || chosen.includes(name),
    )
    .map(({ port }) => port);
}

export const isGoBoolean = (text: string): boolean => /^([01tfTF]|[tT]rue|TRUE|[fF]alse|FALSE)$/.test(text);
