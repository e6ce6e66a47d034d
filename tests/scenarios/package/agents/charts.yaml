code: acme.charts:agent
routable: false
approve: [chart_sales]
