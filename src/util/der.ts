// Node.js can sign a certificate, but cannot build one. We need only one fixed structure (RFC 5280, section
// 4.1), and a library for that would be slow to load.

export function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

export const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
export const integer = (...bytes: number[]): Buffer => der(0x02, Buffer.from(bytes));
export const objectId = (hex: string): Buffer => der(0x06, Buffer.from(hex, 'hex'));
