// Finds the denial or stop that the button "Allow more and go on" answers.

const LIFTED_STOPS = ['stop', 'progress', 'person', 'quota']

/**
 * The latest refusal in the card's prompt that a grant would lift, and that none has followed.
 * @param {import('./answers.js').Card} card
 */
export function refusalToLift({ prompt }) {
  return prompt?.refusals.decisions.filter(isLifted).sort((a, b) => b.id - a.id)[0]
}

/** No grant gives a model a price, or ends a provider's wait. @param {import('./answers.js').Decision} decision */
function isLifted({ command, policy, figures }) {
  if (command === 'deny') return policy === 'budget' && !figures.on_failure
  return policy === 'spend' ? !figures.model : LIFTED_STOPS.includes(policy)
}
