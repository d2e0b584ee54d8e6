"""These tests share one running lab, which stops when the last of them ends."""
