"""What the command shows while a playbook runs."""
