"""The support vector machine, whoever fits it: problem, search, votes, model and checks."""
