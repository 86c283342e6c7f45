"""What every package needs: errors, checked fields, reports, deadlines and safe writing."""
