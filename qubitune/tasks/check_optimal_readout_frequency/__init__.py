"""CheckOptimalReadoutFrequency."""
