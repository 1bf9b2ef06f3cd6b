import { findProgram } from '../binaries.js';
import { lacks } from '../prerequisite.js';

const found = process.platform === 'linux' && findProgram('haproxy', `${process.env.PATH}:/usr/sbin`);

export const lacksHaproxy = lacks(found, 'HAProxy on Linux', 'install the package haproxy');
