import { LocalRevocations } from '../../dist/server/backbone/local/revocations.js';
import { revocationsContract } from './revocations.contract.js';

describe("The local backbone's revocations", () => {
  revocationsContract(async () => [{ revocations: new LocalRevocations() }], { nodes: 1 });
});
