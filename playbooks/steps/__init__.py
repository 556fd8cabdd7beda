"""Steps are data. Each can tell, from a survey, how far it has got."""
