import { balancerRules } from './rules/balancers.js';
import { classicRules } from './rules/classic.js';
import { listenerRules } from './rules/listeners.js';
import { securityGroupRules } from './rules/security-groups.js';
import { GuardState, type Moto } from './rules/state.js';
import { targetGroupRules } from './rules/target-groups.js';

/** Mends what moto answers wrongly, and enforces the rules of AWS that it skips. It has a method for each such action. */
export class GuardRules extends GuardState {
  readonly classic = classicRules(this);

  constructor(moto: Moto) {
    super(moto);
    for (const rules of [balancerRules, targetGroupRules, listenerRules, securityGroupRules])
      Object.assign(this, rules(this));
  }
}
