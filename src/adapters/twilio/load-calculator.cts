// Costs are counted synchronously, so loading on first use takes `require`. Bundlers follow only CommonJS's own.
export = (): typeof import('sms-segments-calculator') => require('sms-segments-calculator');
