"""What is known about a job. Each kind of question has its own score and its own rule for merging findings."""
