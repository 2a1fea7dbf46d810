route:
  receiver: team
  group_by: [alertname, network]

# Alerts show at http://localhost:9093. Add your email, chat or pager settings to have them sent on.
receivers:
  - name: team
