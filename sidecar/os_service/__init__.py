"""Sets up the daemon as a user service. The two templates here are links into systemd/, and a wheel holds copies."""
